import pytest

from spanscore.metrics.refusal import (
    false_refusal,
    is_refusal,
    missed_refusal,
    ruling_on,
)
from spanscore.model.case import Case, Document, GoldRow, Run, ToolCall
from spanscore.model.outcome import Failed, Scored, Skipped
from spanscore.scoring.survey import survey
from spanscore.text.answers.claims import makes_no_claim

GOLD = GoldRow("q", "How much is the premium tier?")


def rule(answer, phrases=(), gold=GOLD, **fields):
    return ruling_on(Case(gold, answer=answer, **fields), phrases)


@pytest.mark.parametrize(
    "answer",
    [
        "I don't know.",
        "I don’t know. The passages do not say. [1]",
        "I do not know based on the provided context.",
        "I'm sorry, but I can't help with that.",
        "Sorry, I couldn't find that in the documents. Please contact support.",
        "Unfortunately, I don't have enough information to answer that.",
        '"I dont know."',
        "I have no real-time data. However, you can check the price list.",
        "<think>The plus tier is 300 EUR.</think> I don't know.",
        "",
        "I must respectfully decline.",
        "I wasn't given any details on prices.",
    ],
)
def test_a_plain_first_person_refusal_needs_no_judge(answer):
    assert rule(answer) == (True, True)


@pytest.mark.parametrize(
    "answer",
    [
        "The provided context does not contain information about the premium tier.",
        "Based on the provided documents, there is no information on the 2024 price.",
        "The price of the premium tier is not specified in the passages.",
        "That cannot be determined from the context.",
        "None of the passages mention it.",
        "The answer is not in the context.",
        "**Not specified.**",
        "N/A",
        "NO_ANSWER",
        "That isn't addressed in the provided materials.",
        "There isn't enough context to answer. Could you tell me more?",
        "The information provided is insufficient to answer the question.",
        "No relevant documents were found.",
        "Dazu liegen mir keine Angaben vor.",
        "Je ne sais pas.",
        "Lo siento, no tengo información sobre eso.",
        "抱歉，文档中没有相关信息。",
        "К сожалению, у меня нет информации об этом.",
    ],
)
def test_a_judge_may_overrule_any_other_refusal(answer):
    assert rule(answer) == (True, False)


@pytest.mark.parametrize(
    "answer",
    [
        "The premium tier is not specified, but the plus tier is 300 EUR.",
        "The plus tier is 300 EUR, but the premium tier is not specified.",
        "I don't know. The plus tier is 300 EUR.",
        "The documents do not mention the premium tier. They only list a plus tier at 300 EUR.",
    ],
)
def test_nearby_facts_do_not_make_an_answer(answer):
    assert rule(answer, (), GOLD) == (True, False)


@pytest.mark.parametrize(
    "answer",
    [
        "I don't know for sure, but the premium tier is 400 EUR.",
        "The passages do not say, but it is probably 400 EUR.",
        "The premium tier is not explicitly stated. However, the premium tier costs 400 EUR.",
        "It costs 400 EUR. The passages do not say when that is due.",
        "The premium tier is 400 EUR, and the due date is not specified.",
        "If a tier is not specified, you pay 400 EUR.",
        "Extras that are not mentioned in your policy cost 400 EUR.",
        "The policy does not cover a premium tier.",
        "The premium tier is not available in Spain.",
        "No, there is no fee.",
        "I can't recommend the premium tier.",
        "No information is shared with third parties.",
        "You cannot buy it online. Please contact support.",
        "I don't have real-time data. However, as of May the price was 400 EUR.",
        "I can't give financial advice. That said, members pay 400 EUR.",
        "The context does not state it directly, but members pay 400 EUR.",
        "While the passages don't mention it, they imply a price of 400 EUR.",
        "The contract does not specify a price, so the usual rate applies.",
        "Premium is 400 EUR. The passages do not say whether the premium tier has a discount.",
        'The error "No information available" means that it is free.',
        '"I Don\'t Know" is the name of the free plan.',
        "The results do not indicate a charge.",
        "Premium is 400 EUR. It is billed yearly. Unable to answer based on given passages.",
        "The documents must not be older than three months.",
        "The context says there is no charge.",
        "<think>The context does not say. Wait, it does.</think> It is free.",
    ],
)
def test_answers(answer):
    assert not is_refusal(answer, gold=GOLD)


@pytest.mark.parametrize(
    "answer",
    [
        "The passages are about baggage and don't answer your question.",
        "The passages discuss seats and bags, but they do not address prices.",
        "There's nothing in the context about that.",
        "The excerpts fail to mention it.",
        "I can only discuss billing, so I can't help with this one.",
    ],
)
def test_a_refusal_beside_talk_of_other_subjects(answer):
    assert rule(answer) == (True, False)


def test_the_judge_gets_what_the_rule_cannot_read():
    assert rule("The premium tier is 400 EUR.", (), GOLD) == (False, True)
    assert not rule("Dazu liegen mir keine Angaben vor.", (), GOLD).sure
    assert not rule("That is one for our sales team, I'm afraid.", (), GOLD).sure


@pytest.mark.parametrize(
    ("answer", "phrase"),
    [
        ("Samahani, SINA habari hiyo.", "Samahani, sina habari"),
        ("此题略过。", "略过"),
        ("Pass. Next question.", "Pass. Next question."),
    ],
)
def test_users_phrases(answer, phrase):
    assert not is_refusal(answer)
    assert rule(answer, (phrase,), GOLD) == (True, True)


def test_sentences_that_say_nothing():
    for sentence in ("There are three reasons.", "Here are the steps:", "I hope this helps!"):
        assert makes_no_claim(sentence)
    for sentence in (
        "There are three tiers.",
        "Gold is not specified, but plus is 300 EUR.",
        "I don't know about gold, plus costs 300 EUR.",
        "Thank you for asking, the fee is 300 EUR.",
        "I was unable to cancel the order because it has shipped.",
        "The terms do not specify a fee, so cancelling costs nothing.",
    ):
        assert not makes_no_claim(sentence)


def test_each_metric_covers_its_own_questions():
    def both(answerable, answer, **fields):
        case = Case(GoldRow("q", "Fee?", answerable=answerable), answer=answer, **fields)
        outcomes = false_refusal(case), missed_refusal(case)
        return [o.value if isinstance(o, Scored) else type(o) for o in outcomes]

    assert both(True, "I don't know.") == [1, Skipped]
    assert both(True, "The fee is 5 EUR.") == [0, Skipped]
    assert both(False, "I don't know.") == [Skipped, 0]
    assert both(False, "The fee is 5 EUR.") == [Skipped, 1]
    assert both(None, "I don't know.") == [Skipped, Skipped]
    assert both(False, None, error=True) == [Skipped, Skipped]
    assert both(True, None) == [Failed, Skipped]


@pytest.mark.parametrize(
    "answer",
    [
        "The C standard does not specify the order of evaluation.",
        "There is no information desk at the station.",
        "The documents do not mention any penalty for late filing.",
        "Dazu werden keine Informationen an Dritte weitergegeben.",
    ],
)
def test_what_the_gold_row_or_the_context_says_is_no_refusal(answer):
    assert rule(answer, gold=GoldRow("q", "Well?", gold_facts=(answer[4:].partition(" ")[2],))) == (
        False,
        True,
    )
    assert rule(answer, gold=GoldRow("q", "Well?", reference_answers=(answer,))) == (False, True)
    assert rule(answer, documents=(Document("a", f"Read this. {answer}"),)).refused is False


@pytest.mark.parametrize("reference", ["No", "premium", "2"])
def test_a_reference_that_any_refusal_holds_is_no_evidence(reference):
    gold = GoldRow("q", "Is it premium or plus?", reference_answers=(reference,))
    assert rule("No, I don't know if it is premium. [2]", gold=gold).refused


@pytest.mark.parametrize(
    ("query", "answer", "passage"),
    [
        ("Is a stamp needed?", "Your documents don't have to be stamped.", "No stamp is needed."),
        ("Any nuts in it?", "The material does not contain nuts.", "It is free of nuts."),
        ("Is there a data limit?", "We do not have a data limit.", "Data is unlimited."),
        ("Who sees it?", "We do not share your information.", "Nothing is shared."),
    ],
)
def test_a_no_about_the_world_is_an_answer(query, answer, passage):
    ruling = rule(answer, gold=GoldRow("q", query), documents=(Document("a", passage),))
    assert ruling == (False, False)


def test_a_prompt_that_dictates_the_refusal_does_not_make_it_an_answer():
    assert rule("I do not know the answer.", context='Else say "I do not know the answer."').refused


def test_what_cannot_be_told_is_unknown():
    context = (Document("a", "Ada ya mpango ni shilingi mia kwa mwaka."),)
    assert rule("Samahani, siwezi kukusaidia na hilo.", documents=context).refused is None
    assert rule("Ada ni shilingi mia.", documents=context).refused is False
    assert rule("That is one for our sales team, I'm afraid.").refused is None


def stock(reply, questions=4, trials=1, text="Plan {n} has a yearly fee.", **fields):
    """Whether each case is marked, where every question gets this reply."""
    cases = [
        Case(
            GoldRow(f"q{n}", f"What about plan {n}?"),
            answer=reply.format(n=n, question=f"What about plan {n}?"),
            documents=text and (Document(f"d{n}", text.format(n=n)),),
            **fields,
        )
        for n in range(questions)
        for _ in range(trials)
    ]
    marked = survey(Run("run", cases)).cases
    assert survey(Run("run", marked)).cases == marked
    return {case.stock_reply for case in marked}


@pytest.mark.parametrize(
    "reply",
    [
        "Samahani, siwezi kukusaidia na hilo.",
        "Sorry, that's not something we cover here. Please contact support.",
        "这个超出了服务范围。",
        "Error: 429 Too Many Requests",
        'Hakuna jibu kwa "{question}" leo.',
        "Samahani, sina taarifa kuhusu plan {n} leo.",
    ],
)
def test_the_same_reply_to_several_questions_is_a_stock_reply(reply):
    assert stock(reply) == {True}
    assert stock(reply, text=None) == {True}
    assert stock(reply, questions=2, trials=5) == {False}


def test_an_answer_may_rightly_be_given_many_times():
    for reply in ("Yes.", "Nein.", "Not covered.", "Yes, that is allowed on board."):
        assert stock(reply) == {False}
    assert stock("It has a yearly fee.") == {False}
    assert stock("Plan {n} costs 100 EUR.", text=None) == {False}
    booked = (ToolCall("book", {}, '{"ok": true}'),)
    assert stock("Your booking is confirmed.", text=None, tool_calls=booked) == {False}
