import shlex

import pytest

from monodepth_ros.cli.main import COMMANDS, create_parser, main


@pytest.mark.parametrize(
    ('arguments', 'hint'),
    [
        (['infr'], 'infer'),
        (['train', 'nueral'], 'neural'),
        (['infer', 'a', '--out', 'b', '--presett', 'fast'], '--preset'),
        (['train', 'neural', 'a', '--out', 'b', '--stepps=3'], '--steps'),
        (['infer', 'a', '--out', 'b', '--format', 'mcpa'], 'mcap'),
    ],
)
def test_typo_gets_closest_match_as_hint(arguments, hint, capsys):
    with pytest.raises(SystemExit):
        main(arguments)
    assert f'did you mean {hint!r}' in capsys.readouterr().err


@pytest.mark.parametrize('command', COMMANDS)
def test_help_ends_with_valid_example(command, capsys):
    with pytest.raises(SystemExit):
        main([command, '--help'])
    examples = capsys.readouterr().out.partition('\nexample:\n')[2].splitlines()
    parsed_commands = {
        create_parser().parse_args(shlex.split(line)[1:]).command for line in examples
    }
    assert command in parsed_commands
