import pytest

from condsum_lib import CondsumError
from condsum_lib.mixing import Mixer
from condsum_lib.support.code_hashes import describe
from condsum_lib.support.plugins import findable, load_class


def test_a_class_with_no_source_text_is_hashed_by_its_code():
    def digest(power):
        prompt = {"__name__": "__main__", "Mixer": Mixer}
        exec(
            f"class Mine(Mixer):\n def first_rates(self, s): return {{t: s[t] ** {power} for t in s}}", prompt
        )
        return describe(prompt["Mine"]()).hash

    assert digest(1) == digest(1) != digest(2)


def test_a_class_that_was_passed_is_found_by_name_only_during_that_call():
    class Local(Mixer):
        pass

    with findable({"Local": Local}):
        assert load_class("Local", Mixer) is Local
    with pytest.raises(CondsumError, match="no Mixer named Local"):
        load_class("Local", Mixer)
