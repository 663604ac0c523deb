"""What users say of answers: its store, the corrections that it yields, and the log of questions."""
