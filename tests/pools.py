"""An executor that treats tasks as a process pool does, without the cost of processes."""

import pickle
from concurrent.futures import Executor, Future


class CopyingPool(Executor):
    """One worker, to which each task goes as a pickle, and from which its result comes as one."""

    _max_workers = 1

    def __init__(self):
        self.tasks = []

    def submit(self, *task):
        self.tasks.append(task)
        function, *arguments = pickle.loads(pickle.dumps(task))
        done = Future()
        done.set_result(pickle.loads(pickle.dumps(function(*arguments))))
        return done
