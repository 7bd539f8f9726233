import pytest

HOST = '[[host]]\nname = "lab"\n'
ADA = '[[person]]\nowners = ["ada", "ada_example_org"]\n'


def test_each_of_a_persons_names_finds_them(read):
    people = read(
        f'{HOST}{ADA}telegram = " 1234567"\nslack = "U012AB3CD"\nemail = "ada@example.org"\n'
        '[[person]]\nowners = "bo"\n[[person]]\nadmin = true\ntelegram = 9'
    ).people
    ada = people.of("ada")
    assert (ada.telegram, ada.slack, ada.email, ada.admin) == (1234567, "U012AB3CD", "ada@example.org", False)
    assert people.of("ada_example_org") is ada
    assert people.of("bo").telegram is None
    assert [people.of(name) for name in ("cy", "", None)] == [None] * 3
    assert [person.admin for person in people] == [False, False, True]
    assert not read(HOST).people


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (ADA + '[[person]]\nowners = " ada"', 'person[2].owners has "ada", as person[1] has.'),
        ("[[person]]\ntelegram = 5", "person[1].owners is missing."),
        ('[[person]]\nowners = "ada, bo"', "each in its own quotes"),
        ('[[person]]\nowners = ["ada*"]', "takes whole names"),
        ('[person]\nowners = "ada"', "Start each with [[person]]"),
        (ADA + 'telegram = "@ada_l"', "the number that the bot gives them for /start"),
        (ADA + "telegram = true", "is not a Telegram user id"),
        (ADA + "telegram = -100123", "is a group, not a person"),
        (ADA + "chat_id = 5", "Did you mean telegram?"),
        (ADA + 'name = "Ada"', "Did you mean owners?"),
        (ADA + 'slack = "@ada"', "Copy member ID"),
        (ADA + 'email = "Ada <ada@example.org>"', "Write it bare"),
        (ADA + 'email = "ada@example.org\\nBcc: x@example.org"', "not one e-mail address"),
    ],
)
def test_slips(mistakes, text, said):
    [mistake] = mistakes(HOST + text)
    assert said in mistake


def test_two_persons_cannot_share_a_telegram_id(mistakes, monkeypatch):
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", "1:token-of-the-bot")
    [mistake] = mistakes(
        f'{HOST}{ADA}telegram = 5\n[[person]]\nowners = "bo"\ntelegram = "5"\n[telegram]\nchat_id = 1'
    )
    assert "person[2].telegram is the same as in person[1]." in mistake
