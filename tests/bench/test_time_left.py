from everlearn.bench import time_left


def test_the_time_left_is_that_of_the_run_and_of_all_the_runs(monkeypatch):
    now, stages = [0], []
    monkeypatch.setattr(time_left, "monotonic", lambda: now[0])
    progress = time_left.TimeLeft(["slow", "quick", "slow"], lambda stage, *_: stages.append(stage))

    def at(minute, *step):
        now[0] = 60 * minute
        progress(*step)
        return stages[-1]

    progress.start_run()
    assert at(0, "Tasks", 0, 10) == "Run 1 of 3, task 1 of 10: Tasks"
    assert at(2, "Training", 1, 100) == "Run 1 of 3, task 1 of 10: Training"  # after a slow start
    assert at(3, "Training", 26, 100) == "Run 1 of 3, task 1 of 10 (about 39 min left, 2.0 h in all): Training"
    at(6, "Tasks", 1, 10)
    assert "(about 72 min left, 4.2 h in all)" in at(15, "Tasks", 2, 10)  # at the second task's pace alone
    at(40, "Tasks", 9, 10)
    progress.start_run()
    at(40, "Tasks", 4, 10)  # resumed
    assert at(41, "Tasks", 5, 10) == "Run 2 of 3, task 6 of 10 (about 5 min left, 45 min in all): Tasks"
