from .artery import artery as artery
from .liver import Tumour as Tumour
from .liver import liver as liver
from .speckle import backscatter as backscatter
from .speckle import nakagami_speckle as nakagami_speckle
from .speckle import true_m as true_m
