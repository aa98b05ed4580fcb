"""A command's --help, with its options in groups and the ones that a newcomer needs first."""

import click

_GROUPS = {
    "Instead of a command": "pid container",
    "The load": "header method json body status expect rate hang-up keep-alive proto writes ready-timeout",
    "Reading a file": "format pattern column series time clock unit decimal",
    "Reading Prometheus": "prometheus query since",
    "Measuring": "interval heap inject max-pause pprof",
    "Judging": "growth peak mean-max trim warmup known strict",
    "Keeping and sending": "save out history baseline shard email notify upload",
}


class GroupedCommand(click.Command):
    """An option that is in no group stands first."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in ("Options", *_GROUPS)}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                titles = (title for title, names in _GROUPS.items() if option.opts[0][2:] in names.split())
                sections[next(titles, "Options")].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)
