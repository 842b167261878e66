"""The argument parser, and conversion between typed options and command-line flags."""

from __future__ import annotations

import re
import textwrap
from argparse import SUPPRESS, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from dataclasses import asdict
from typing import Any, NoReturn

from monodepth_ros.utils.options import Options, OptionsT, suggest_closest_match

FLAG_PATTERN = re.compile(r'--[a-z][\w-]*')
INVALID_CHOICE_PATTERN = re.compile(r"(.*)invalid choice: '(.*?)'.* \(choose from (.*)\)")


class SuggestingArgumentParser(ArgumentParser):
    """Suggests the closest valid flag, command or choice. Subparsers have the same class."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        parsed, unknown = super().parse_known_args(args, namespace)
        unknown_flags = [word.partition('=')[0] for word in unknown if word.startswith('--')]
        if unknown_flags:
            valid_flags = ['--help', *FLAG_PATTERN.findall(self.format_usage())]
            hint = suggest_closest_match(unknown_flags[0], valid_flags)
            self.error(f'unknown option {unknown_flags[0]}; {hint}')
        return parsed, unknown

    def error(self, message: str) -> NoReturn:
        """argparse has its own suggestions only from Python 3.14."""
        if match := INVALID_CHOICE_PATTERN.fullmatch(message):
            prefix, value, choices = match.groups()
            hint = suggest_closest_match(value, choices.replace("'", '').split(', '))
            message = f'{prefix}unknown value {value!r}; {hint}'
        super().error(message)


def add_command(subparsers: Any, name: str, description: str, example: str) -> ArgumentParser:
    """Add a subcommand whose help ends with `example`, which has one command per line."""
    return subparsers.add_parser(
        name,
        help=description,
        description=textwrap.fill(description),
        epilog=format_example(example),
        formatter_class=RawDescriptionHelpFormatter,
    )


def format_example(example: str) -> str:
    return 'example:\n' + textwrap.indent(example.strip(), '  ')


def add_options(
    parser: ArgumentParser,
    group: type[Options],
    title: str,
    repeatable: tuple[str, ...] = (),
    only: tuple[str, ...] = (),
) -> None:
    """Add a flag for each option of `group`, or for those in `only`.

    A flag that is not given is absent from the parsed namespace.
    """
    section = parser.add_argument_group(title)
    for name, option in group.get_declarations().items():
        if only and name not in only:
            continue
        default_text = f' (default: {option.default})' if option.default else ''
        optional_value: dict[str, Any] = {'nargs': '?', 'const': True}
        section.add_argument(
            f'--{name.replace("_", "-")}',
            action='append' if name in repeatable else 'store',
            default=SUPPRESS,
            metavar='|'.join(option.choices) or None,
            help=(option.format_help() + default_text).replace('%', '%%'),
            **(optional_value if isinstance(option.default, bool) else {}),
        )


def parse_config(arguments: Namespace, defaults: OptionsT, **overrides: object) -> OptionsT:
    """Return `defaults`, updated with the flags in `arguments` and then with `overrides`."""
    declarations = defaults.get_declarations()
    flags = {name: value for name, value in vars(arguments).items() if name in declarations}
    return defaults.from_mapping(asdict(defaults) | flags | overrides)
