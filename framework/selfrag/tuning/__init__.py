"""The candidate store and the Optuna study of the critique weights."""
