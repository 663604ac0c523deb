from selfrag.coroutines import run_batched


def recording(name, batches):
    def function(items):
        batches.append((name, list(items)))
        return [f"{name}({item})" for item in items]

    return function


def calling(*calls):
    outputs = []
    for call in calls:
        outputs += yield call
    return outputs


def test_coroutines_share_batches_and_each_gets_its_own_outputs():
    f = recording("f", batches := [])
    results = run_batched([calling((f, [1, 2]), (f, [3])), calling(), calling((f, [4]))])
    assert results == [["f(1)", "f(2)", "f(3)"], [], ["f(4)"]]
    assert batches == [("f", [1, 2, 4]), ("f", [3])]


def test_a_deferred_function_waits_for_a_full_batch():
    batches = []
    search, generate = recording("search", batches), recording("generate", batches)
    run_batched([calling((search, [1]), (generate, [2])), calling((generate, [3]))], deferred=[generate])
    assert batches == [("search", [1]), ("generate", [2, 3])]
