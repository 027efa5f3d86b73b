"""The command that lists the built-in models."""

import click

from mle_vs_bayes.cli.model_flags import model_options
from mle_vs_bayes.inputs.model_files.catalogue import built_in_names, find_model


@click.command()
@click.pass_context
def models(ctx: click.Context) -> None:
    """List the built-in models and their options."""
    formatter = ctx.make_formatter()
    for file in map(find_model, built_in_names()):
        formatter.write_paragraph()
        formatter.write_text(f"{file.name}: {file.title}")
        with formatter.indentation():
            records = (option.get_help_record(ctx) for option in model_options(file))
            formatter.write_dl([record for record in records if record])
    formatter.write_paragraph()
    formatter.write_text("Each runs on an example of its own: mle-vs-bayes report NAME")
    click.echo(formatter.getvalue().strip("\n"))
