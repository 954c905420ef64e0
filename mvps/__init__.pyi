from .camera import Camera as Camera
from .datasets import load_dataset as load_dataset
from .datasets import load_lsp as load_lsp
from .datasets import load_truth as load_truth
from .errors import InputError as InputError
from .geometry.triangulation import reprojection_error as reprojection_error
from .geometry.triangulation import triangulate as triangulate
from .io.anipose import save_calibration as save_calibration
from .io.calibration import load_calibration as load_calibration
from .io.folder import load_take as load_take
from .io.npz import load_poses as load_poses
from .io.npz import save_poses as save_poses
from .io.skeleton import load_skeleton as load_skeleton
from .live import Tracker as Tracker
from .metrics import pcp as pcp
from .metrics import pcp_2d as pcp_2d
from .metrics import score as score
from .pipeline import estimate as estimate
from .poses import Poses as Poses
from .skeleton import Skeleton as Skeleton
from .take import Keypoints as Keypoints
from .take import Take as Take

__version__: str
