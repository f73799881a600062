"""Parameters of the playground notebook."""

from pydantic import Field

from condsum_lib.config.base import Parameters


class PlaygroundParameters(Parameters):
    runs: str = Field("*", description="a glob of run folders under OUT/runs, to choose from")
    text: str = Field(
        "Lunch is nearly always bean stew. Winters bring thick fog.", description="to summarize"
    )
    question: str = Field("", description="for an MTFT run")
    task: str | None = Field(None, description="for an MTFT run: the task whose prompt to use")
    count: int | None = Field(None, ge=1, description="for a MODABS run; None lets it count the aspects")
    faithfulness_model: str | None = Field(
        None, min_length=1, description="marks unsupported sentences; None is the default, once downloaded"
    )
