from .loop import Adam as Adam
from .loop import History as History
from .loop import Schedule as Schedule
from .loop import constant as constant
from .loop import cosine as cosine
from .loop import train as train
