import codecs
import random
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.corpus.encoding import decode_text
from selfrag.errors import DataError, SettingsError

MIXED = "Où est le café? 서울에 있습니다.\nSecond line\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_unicode_is_read_with_or_without_a_mark(encoding, mark):
    assert decode_text((mark + MIXED).encode(encoding), "f") == MIXED


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "café"),
        ("cp1252", "It’s “only” 5 € – naïve, señor, Größe"),
        ("mac_roman", "Où est le café à Zürich?"),
        ("cp850", "Le café est fermé à Zürich."),
        ("cp1250", "Gdzie są książki? Leżą na półce, obok łóżka."),
        ("cp1252", "Name,Price\nKettle,39 €\n"),
        ("cp1252", "Keep at 5 °C, 50 µg. Il caffè è già pronto."),
        ("cp1254", "Çalışanlar öğle yemeğini ikinci katta yer. Giriş kartı şart değildir."),
        ("cp1257", "Raktą grąžinkite budėtojui iki šeštos valandos, kitaip teks mokėti baudą."),
        ("cp1251", "question,answer\nГде находится библиотека?,Она находится в центре города рядом с вокзалом.\n"),
        ("cp932", "question,answer\n図書館はどこにありますか,駅の近くにあります。月曜日は休みです。\n"),
        ("cp949", "question,answer\n도서관은 어디에 있습니까?,역 근처에 있습니다. 월요일에는 문을 닫습니다.\n"),
        ("gb18030", "question,answer\n图书馆在哪里？,图书馆在火车站的旁边，星期一不开门。\n"),
    ],
)
def test_legacy_encodings_are_guessed_with_a_warning(encoding, text, capsys):
    assert decode_text(text.encode(encoding), "f") == text
    assert "f is not UTF-8, and was read as " in capsys.readouterr().err


def test_the_setting_overrides_the_guess_and_leaves_unicode_alone(project, capsys):
    project.configure('documents = "docs"\nquestions = "asked.csv"')
    project.write("asked.csv", "question,answer\nWhich?,Ğ\n".encode("cp1254"))
    project.write("docs/a.txt", "Ğ".encode("cp1254"))
    project.write("docs/b.txt", "Ğ".encode("utf-16"))
    project.write("docs/c.txt", "Ğ")
    corpus = project.build({"documents.encoding": "cp1254"})
    assert [p.text for p in corpus.passages()] == ["Ğ"] * 3 and corpus.questions()[0].answers == ("Ğ",)
    assert "UTF-8" not in capsys.readouterr().err
    with pytest.raises(SettingsError, match="no such encoding"):
        project.task({"documents.encoding": "turkish"})


def test_a_windows_quote_pasted_into_utf8_spoils_nothing_else():
    assert decode_text("café in Zürich".encode() + b"\x92s centre", "f") == "café in Zürich’s centre"


def test_line_ends_and_accents_get_one_form():
    assert decode_text("a\r\nb\rc\r\r\ncafe\u0301\u2028d".encode(), "f") == "a\nb\nc\ncafé\u2028d"


def test_padding_is_dropped():
    assert decode_text(b"name\0\0,place of birth\n\x1a", "f") == "name,place of birth\n"


@pytest.mark.parametrize("raw", [random.Random(0).randbytes(5000), bytes(100), codecs.BOM_UTF16_LE + b"a\0b"])
def test_what_is_not_text_is_refused_by_name(raw):
    with pytest.raises(DataError, match=r"notes\.txt .*UTF-8"):
        decode_text(raw, "notes.txt")


@settings(derandomize=True, deadline=None)
@given(st.binary(max_size=60))
def test_any_bytes_give_storable_text_or_a_message(raw):
    try:
        text = decode_text(raw, "f")
    except DataError:
        return
    assert text.encode().decode() == unicodedata.normalize("NFC", text)
    assert "\r" not in text
