from pathlib import Path

import click

from harness.model.errors import HarnessError


@click.command(short_help="Mail the summary of a finished run.")
@click.argument("run_dir", type=click.Path(path_type=Path))
@click.option("--to", multiple=True, metavar="ADDRESS", help="Send it here instead. May be repeated.")
def command(run_dir: Path, to: tuple[str, ...]) -> None:
    """Mail the summary of the run in RUN_DIR, whatever its verdict. Exits 0 once the mail is accepted.

    \b
    HARNESS_SMTP_URL       smtp://user@host:587, smtps://user@host, or smtp://host
    HARNESS_SMTP_PASSWORD  that user's password
    HARNESS_EMAIL_TO       the recipients, where the scenario names none
    HARNESS_EMAIL_FROM     the sender, where the scenario names none
    """
    from harness.delivery.mail import send_mail
    from harness.store.run_folder import load_result

    receipt = send_mail(load_result(run_dir), run_dir, to=to)
    if receipt.problems:
        raise HarnessError("\n".join(receipt.problems))
    click.echo(receipt.remark, err=True)
