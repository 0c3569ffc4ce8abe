from ...estimate.timeline import FIRMNESS as FIRMNESS
from ...estimate.timeline import Timeline as Timeline
