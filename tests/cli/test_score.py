import json


def write_log(folder, name, answer):
    rows = "".join(f"q{n};Question {n}?;a{n};{answer(n)}\n" for n in range(8))
    (folder / name).write_text("id;question;ground_truth;Antwort\n" + rows)


def test_a_log_is_gated_against_a_baseline_with_the_policy_of_evaluate(cli, folder):
    write_log(folder, "good.csv", lambda n: f"a{n}")
    write_log(folder, "bad.csv", lambda n: "no")
    cli("evaluate --policy gate.yaml --task rag:right --promote production")
    options = "--policy gate.yaml --column answer=Antwort --baseline alias:production"
    assert json.loads(cli(f"score good.csv {options} --json").stdout)["passed"]
    report = cli(f"score bad.csv {options} --junit gate.xml", code=1).stdout
    assert "exact_match" in report
    assert "<failure" in (folder / "gate.xml").read_text()


def test_a_log_with_no_answers_is_a_configuration_error(cli):
    error = cli("score questions.csv", code=2).stderr
    assert "questions.csv" in error
    assert "--column answer=NAME" in error


def test_a_report_never_overwrites_the_log(cli, folder):
    write_log(folder, "log.csv", str)
    cli("score log.csv --report-md log.csv", code=2)
    assert (folder / "log.csv").read_text().startswith("id;")


def test_resume_continues_the_experiment_only_with_the_same_answers(cli, folder):
    write_log(folder, "log.csv", lambda n: f"a{n}")
    command = "score log.csv --column answer=Antwort --name nightly --resume"
    cli(command)
    cli(command)
    assert cli("list").stdout.count("nightly") == 1
    write_log(folder, "log.csv", lambda n: "no")
    assert "Can't resume" in cli(command, code=2).stderr
