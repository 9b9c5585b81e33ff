"""Which drafts are kept, and the reasons for which the others are dropped."""

import pytest

from opengrade import GenerationError
from tests.synthesis.scripted import handbook, script

ENGLISH = "Employees who work from home may claim up to 300 euros a year for office furniture."
GERMAN = "Wer von zu Hause arbeitet, kann jährlich bis zu 300 Euro für Büromöbel abrechnen."
RUSSIAN = "Сотрудники, работающие из дома, могут получить до 300 евро в год на мебель."
CHINESE = "在家办公的员工每年最多可以报销三百欧元的办公家具费用。"
HINDI = "घर से काम करने वाले कर्मचारी फर्नीचर के लिए हर साल 300 यूरो तक ले सकते हैं।"
THAI = "พนักงานที่ทำงานจากบ้านสามารถเบิกค่าเฟอร์นิเจอร์ได้ปีละ 300 ยูโร"
ARABIC = "يمكن للموظفين العاملين من المنزل المطالبة بمبلغ 300 يورو سنويا للأثاث."
ASKED = "What is the desk allowance for remote staff?"


@pytest.mark.parametrize(
    ("text", "question", "answer"),
    [
        (ENGLISH, ASKED, "300 euros a year"),
        (ENGLISH, ASKED, 300),
        (ENGLISH, "What can remote staff get in the context of furniture?", "300 euros"),
        (GERMAN, "Wie hoch ist der Zuschuss für Möbel im Homeoffice?", "300 Euro"),
        (RUSSIAN, "Сколько платят удалённым работникам за стол и кресло?", "до 300 евро"),
        (CHINESE, "远程上班买桌椅能拿到多少补贴？", "三百欧元"),
        (HINDI, "मेज़ और कुर्सी का भत्ता कितना है?", "300 यूरो"),
        (THAI, "ซื้อโต๊ะเก้าอี้ได้เงินช่วยเหลือเท่าไหร่", "300 ยูโร"),
        (THAI, "พนักงานที่ทำงานทางไกลเบิกค่าโต๊ะได้เท่าไร", "300 ยูโร"),
        (ARABIC, "كم يبلغ بدل المكتب لمن يعمل عن بعد؟", "300 يورو"),
    ],
)
def test_a_good_draft_is_kept_in_any_script(generate, model, text, question, answer):
    script(model, lambda request: {"question": question, "answer": answer})
    (item,) = generate({"policy": text}, 1)
    assert (item.input, item.expected_output) == (question, str(answer))
    assert item.metadata["expected_passages"] == [text]


@pytest.mark.parametrize(
    ("text", "question", "answer", "reason"),
    [
        (ENGLISH, "According to the passage, what is the limit?", "300", "pointed at the source"),
        (ENGLISH, "What limit did this study find?", "300", "pointed at the source"),
        (GERMAN, "Welcher Betrag steht im Text?", "300", "pointed at the source"),
        (CHINESE, "根据上文，补贴是多少？", "三百欧元", "pointed at the source"),
        (ENGLISH, "What limit does this policy set?", "300", "left the subject unnamed"),
        (ENGLISH, "How much can she spend?", "300", "left the subject unnamed"),
        (GERMAN, ASKED, "300 Euro", "strayed from the source's language"),
        (CHINESE, ASKED, "三百欧元", "strayed from the source's language"),
        (ENGLISH, "Is the desk allowance 300 euros?", "300 euros", "gave away the answer"),
        (ENGLISH, "Is the desk allowance 300 euros?", "It is 300 euros.", "gave away the answer"),
        (ENGLISH, ASKED, "up to 500 euros a year", "had an answer that is not in the quote"),
        (ENGLISH, ASKED, "whatever the manager allows", "had an answer that is not in the quote"),
        (ENGLISH, "Employees who work from home may claim up to how much?", "300", "copied"),
        (CHINESE, "在家办公的员工每年最多可以报销多少？", "三百欧元", "copied"),
        (ENGLISH, ASKED, None, "had no answer"),
        (ENGLISH, "", "300", "had no usable question"),
    ],
)
def test_a_bad_draft_is_dropped_with_its_reason(generate, model, text, question, answer, reason):
    script(model, lambda request: {"question": question, "answer": answer})
    with pytest.raises(GenerationError, match=f"Dropped 1 draft: 1 {reason}"):
        generate({"policy": text}, 1)


def test_a_source_full_of_names_keeps_a_question_in_its_language(generate, model):
    text = "The ferry from Mugibaholm to Hosemeey takes 124 minutes in calm weather."
    question = "How long is the crossing between Mugibaholm and Hosemeey?"
    script(model, lambda request: {"question": question, "answer": "124 minutes"})
    assert [item.input for item in generate({"routes": text}, 1)] == [question]


def test_a_question_is_asked_once(generate, model):
    script(model, lambda request: {"question": "What is kept in depots?", "answer": "tea"})
    with pytest.raises(GenerationError, match="9 repeated another question") as stop:
        generate(handbook(1), 2)
    assert len(stop.value.items) == 1


def test_a_reply_that_is_not_json_is_counted(generate, model):
    script(model, lambda request: "I would rather not.")
    with pytest.raises(GenerationError, match="1 came in a form that can't be read"):
        generate({"policy": ENGLISH}, 1)


def test_a_two_passage_question_must_need_both(generate, model):
    script(model, lambda request: {"question": "What is kept in depots?", "answer": "tea"})
    with pytest.raises(GenerationError, match="needed only one of two passages"):
        generate(handbook(1), 2, multi_passage=1)
