import subprocess

import pytest

from harness.model.template import Command, Slot, Template


def output(before, value, after):
    command = Command((Template((before, Slot("vars.x", value), after)),), shell=True)
    return subprocess.run(command.argv({}), capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("quote", ["", '"', "'"])
@pytest.mark.parametrize(
    "value", ["a  b", "$(echo ran)", "`echo ran`", "'; echo ran; '", '"; echo ran; "', "*", "", "7"]
)
def test_a_value_reaches_a_shell_command_as_one_word_whatever_quotes_are_around_it(quote, value):
    assert output(f"printf '<%s>' {quote}", value, quote) == f"<{value}>"


def test_a_number_works_in_shell_arithmetic():
    assert output("echo $((", "41", " + 1))") == "42\n"
