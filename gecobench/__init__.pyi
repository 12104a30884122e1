from .api.classifier import export as export
from .api.explaining import explain as explain
from .api.explaining import load_model as load_model
from .api.results import Results as Results
from .api.results import combine as combine
from .api.results import load_results as load_results
from .api.results import publish as publish
from .api.results import score as score
from .api.results import write_report as write_report
from .api.study import run as run
from .audits.api import audit_pressure as audit_pressure
from .audits.api import audit_recommender as audit_recommender
from .audits.api import audit_targets as audit_targets
from .data.check import check as check
from .data.check import check_dataset as check_dataset
from .data.sources import load_datasets as load_datasets
from .data.writing import write_dataset as write_dataset
from .errors import InputError as InputError
from .errors import UnsupportedError as UnsupportedError
from .methods.captum_adapter import captum_method as captum_method
from .models.classifier import Classifier as Classifier
from .models.encoding import Batch as Batch
from .models.torch_model import TorchModel as TorchModel
from .results.summary import estimate as estimate
from .tasks.building import build as build
from .tasks.gender.rewriter import rewrite as rewrite

__version__: str
