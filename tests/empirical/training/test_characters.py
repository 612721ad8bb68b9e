import pytest
import torch

from bounds import InputError
from empirical.training.characters import CharacterModel
from empirical.training.texts import ALPHABET, VOCABULARY, character_windows, standard_text, text_digest


def spelled(ids):
    return ["".join(ALPHABET[id] for id in window) for window in ids]


def test_windows_spell_the_text_and_do_not_overlap():
    assert spelled(character_windows("naïve\tcat\n~!", 4)) == ["na?v", "e?ca", "t\n~!"]
    assert spelled(character_windows("aabbccddeef", 2, count=2)) == ["aa", "cc"]
    with pytest.raises(InputError, match="holds 2 windows"):
        character_windows("abcde", 2, count=3)


def test_the_two_texts_are_long_and_differ():
    assert len(standard_text("prose")) > 200_000
    assert len(standard_text("source")) > 2_000_000
    assert text_digest("prose") != text_digest("source")
    with pytest.raises(InputError, match="prose"):
        standard_text("poetry")


def test_the_model_cannot_see_ahead():
    torch.manual_seed(0)
    model = CharacterModel(VOCABULARY, N=6, width=8, H=2, L=2)
    logits = model(torch.tensor([[1, 2, 3, 4, 5, 6], [1, 2, 3, 9, 5, 6]]))
    torch.testing.assert_close(logits[0, :3], logits[1, :3])
    assert (logits[0, 3:] != logits[1, 3:]).any(1).all()
