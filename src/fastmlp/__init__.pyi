from .digits.demo import run_demo as run_demo
from .digits.exercise import load_digits as load_digits
from .engine.threads import use_threads as use_threads
from .errors import DivergenceError as DivergenceError
from .errors import PoorFitWarning as PoorFitWarning
from .evaluation import evaluate as evaluate
from .formats.dataset import read_data as read_data
from .gradcheck.check import check_gradient as check_gradient
from .gradcheck.result import GradientCheck as GradientCheck
from .gradcheck.small import check_small_network as check_small_network
from .model import Model as Model
from .modelfile import load as load
from .network import Network as Network
from .network import sigmoid as sigmoid
from .network import sigmoid_gradient as sigmoid_gradient
from .report.charts import plot_confusion as plot_confusion
from .report.charts import plot_costs as plot_costs
from .report.charts import plot_sweep as plot_sweep
from .report.pictures import plot_hidden_units as plot_hidden_units
from .report.pictures import plot_mistakes as plot_mistakes
from .report.pictures import plot_pictures as plot_pictures
from .training.history import History as History
from .training.solve import train as train

__version__: str
