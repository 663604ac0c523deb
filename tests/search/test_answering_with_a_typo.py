from selfrag import SelfRAG


def test_a_mistyped_question_gets_the_answer_and_confidence_of_the_right_one(finished):
    model = SelfRAG.from_pretrained(finished[1].path, trust_plugin_code=True)
    right, typed = model.ask_many(["How is cholera treated?", "How is cholrea treated?"])
    assert typed.trace[0].note == 'Read the question as "How is cholera treated?".'
    assert (typed.answer, typed.confidence, typed.trace[1:]) == (right.answer, right.confidence, right.trace)
