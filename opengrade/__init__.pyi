from .apps.service.task import http
from .client import Client
from .client.logs import log_metrics, log_params
from .client.test_sets import load_dataset, save_dataset
from .datasets import DatasetError
from .experiments.estimate import estimate
from .experiments.evaluate import (
    aevaluate,
    aevaluate_retrieval,
    evaluate,
    evaluate_retrieval,
    start_experiment,
)
from .experiments.experiment import Experiment
from .experiments.logged import score
from .experiments.rescoring.rescore import evaluate_experiment
from .experiments.rescoring.result import EvaluationResult, TestCase, TestResult
from .experiments.sweep import asweep, sweep
from .exporting import export_experiment
from .handle import Opengrade, current, flush, instrument, uninstrument
from .integrations.target import adapt
from .judge import Judge
from .metrics.custom import LocalMetric, metric
from .metrics.judged import LlmJudge
from .metrics.opik_style import BaseMetric, ScoreResult
from .models.chat import ChatTurn, RagChatInput, chat_input
from .models.errors import (
    DatasetColumnError,
    GenerationError,
    OpengradeAPIError,
    OpengradeConnectionError,
    OpengradeError,
)
from .models.items import DatasetItemResponse
from .models.runs import ItemRun
from .models.scores import Sample, Score
from .results.calibration import Calibration, calibrate
from .results.deleting import delete, prune
from .results.estimate import Estimate
from .results.experiment import ExperimentResult
from .results.stored import compare, get_experiment
from .results.sweep import SweepResult
from .results.sweep_runs import SweepRun
from .results.traces import traces
from .runtime.manual import (
    bind_evaluation,
    current_trace_id,
    log_feedback,
    log_score,
    set_attribute,
    set_attributes,
    set_error,
    set_input,
    set_metadata,
    set_output,
    set_retrieval_documents,
    set_search_query,
    set_session,
    set_tags,
    set_user,
    span,
    trace,
    using_attributes,
)
from .runtime.settings import Settings
from .synthesis.generate import generate_dataset

__all__ = [
    "BaseMetric",
    "Calibration",
    "ChatTurn",
    "Client",
    "DatasetColumnError",
    "DatasetError",
    "DatasetItemResponse",
    "Estimate",
    "EvaluationResult",
    "Experiment",
    "ExperimentResult",
    "GenerationError",
    "ItemRun",
    "Judge",
    "LlmJudge",
    "LocalMetric",
    "Opengrade",
    "OpengradeAPIError",
    "OpengradeConnectionError",
    "OpengradeError",
    "RagChatInput",
    "Sample",
    "Score",
    "ScoreResult",
    "Settings",
    "SweepResult",
    "SweepRun",
    "TestCase",
    "TestResult",
    "adapt",
    "aevaluate",
    "aevaluate_retrieval",
    "asweep",
    "bind_evaluation",
    "calibrate",
    "chat_input",
    "compare",
    "current",
    "current_trace_id",
    "delete",
    "estimate",
    "evaluate",
    "evaluate_experiment",
    "evaluate_retrieval",
    "export_experiment",
    "flush",
    "generate_dataset",
    "get_experiment",
    "http",
    "instrument",
    "load_dataset",
    "log_feedback",
    "log_metrics",
    "log_params",
    "log_score",
    "metric",
    "prune",
    "save_dataset",
    "score",
    "set_attribute",
    "set_attributes",
    "set_error",
    "set_input",
    "set_metadata",
    "set_output",
    "set_retrieval_documents",
    "set_search_query",
    "set_session",
    "set_tags",
    "set_user",
    "span",
    "start_experiment",
    "sweep",
    "trace",
    "traces",
    "uninstrument",
    "using_attributes",
]
