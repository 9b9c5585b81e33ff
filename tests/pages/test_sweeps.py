from tests.engine.test_early_stop import ROWS, Retrievers


def test_a_sweep_run_again_with_another_grid_is_not_merged(og, read):
    arguments = {"dataset": ROWS[:30], "retriever": Retrievers().build, "name": "s"}
    og.sweep(**arguments, grid={"hits": [1, 10]})
    for resume in (False, True):
        sweep = og.sweep(**arguments, grid={"hits": [1, 6 + resume]}, resume=resume)
        words = read(sweep.url)
        assert "A sweep of 2 configurations" in words
        assert f"Best: {sweep.best().label}." in words


def test_a_configuration_that_cannot_be_built_is_listed_as_failed(og, read):
    for grid in ({"n": [0, 1]}, {"n": [0]}):
        build = lambda params: (1 / params["n"], lambda query: ["gold"])[1]  # noqa: E731
        words = read(og.sweep(dataset=ROWS[:5], retriever=build, grid=grid).url)
        assert "n=0 failed ZeroDivisionError: division by zero" in words


def test_the_page_has_the_figures_of_the_summary(og, read):
    sweep = Retrievers().sweep(og, metrics=["mrr"])
    words, [effect, _] = read(sweep.url), sweep.effects()
    assert "ranked by mrr (k=5)" in words
    assert "hits=0 stopped" in words
    assert f"20 of 120 {sweep.runs[0].worse_by:.3f} 1" in words
    assert f"hits 0 to 5 {effect.delta:+.3f} {effect.ci_low:+.3f} to {effect.ci_high:+.3f}" in words


def test_the_page_ranks_by_the_metric_that_the_summary_does(og, read):
    def search(query, params):
        return [*"abcdefg", "gold"] if params["deep"] else [["gold"], ["other"]][int(query) % 2]

    sweep = og.sweep(dataset=ROWS[:30], retriever=search, grid={"deep": [0, 1]})
    assert "Best: deep=1." in read(sweep.url)
