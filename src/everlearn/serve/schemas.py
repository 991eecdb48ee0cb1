"""The shapes of the server's answers, where they are not the library's own."""

from base64 import b64encode
from pathlib import PureWindowsPath
from typing import Self

from pydantic import BaseModel, Field

from everlearn.images.decode import Box
from everlearn.learner.pool.edit import Pooled
from everlearn.learner.update.change import Changed
from everlearn.learner.update.reconcile import Learned
from everlearn.predictions import Example
from everlearn.serve.jobs import Job, State
from everlearn.sources.sample import Skipped


class Refusal(BaseModel):
    error: str = Field(description="The cause, and the way out.")


class Score(BaseModel):
    label: str
    score: float = Field(description="A probability.")


class Placed(BaseModel):
    box: Box | None = Field(None, description="Of a box: x, y, width and height, in pixels of the upright picture.")
    time: float | None = Field(None, description="Of a video's frame, in seconds.")


class Remembered(Placed):
    id: str
    name: str = Field(description="The file's name, without its folders.")
    label: str
    thumbnail: str = Field(description="A small JPEG, as a data URL.")

    @classmethod
    def of(cls, example: Example) -> Self:
        thumbnail = data_url(example.thumbnail)
        name, box, time = file_name(example.source), example.box, example.time
        return cls(id=example.id, name=name, label=example.label, thumbnail=thumbnail, box=box, time=time)


class Doubted(Placed):
    id: str
    name: str
    label: str
    suggested: str
    score: float = Field(description="The probability of `suggested`, given that it or `label` is right.")
    thumbnail: str | None


class Audit(BaseModel):
    total: int
    suspects: list[Doubted] = Field(description="Most suspect first.")


class Accuracy(BaseModel):
    accuracy: float
    balanced_accuracy: float
    images: int = Field(description="How many examples could be left out and tested.")
    untested: list[str] = Field(description="The classes that could not be tested, and are not in these figures.")


class JobStatus(BaseModel):
    id: str
    kind: str
    state: State
    stage: str | None
    done: int
    total: int | None
    result: Learned | Pooled | Changed | Audit | Accuracy | None
    error: str | None
    status: int | None = Field(description="The HTTP status that goes with `error`.")
    skipped: list[Skipped] = Field(description="Every file of a lesson that failed because none could be read.")
    change: int | None = Field(description="The model's last change, as the job left it.")
    changed: bool = Field(description="Whether the job made that change.")

    @classmethod
    def of(cls, job: Job) -> Self:
        state, (stage, done, total) = job.state, job.progress  # the state first: it is set after the outcome
        status, error = job.failure or (None, None)
        return cls(
            id=job.id,
            kind=job.kind,
            state=state,
            stage=stage,
            done=done,
            total=total,
            result=job.result,
            error=error,
            status=status,
            skipped=job.skipped,
            change=job.change,
            changed=job.changed,
        )


def data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{b64encode(jpeg).decode()}"


def file_name(source: str) -> str:
    """Clients have no use for the layout of the server's disk. Either slash ends a folder."""
    return PureWindowsPath(source).name
