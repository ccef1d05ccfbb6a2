from .api.results import Results as Results
from .api.results import load_results as load_results
from .api.studies import run_study as run_study
from .api.studies import write_report as write_report
from .inputs.errors import InputError as InputError
from .study.workers import WorkError as WorkError

__version__: str
