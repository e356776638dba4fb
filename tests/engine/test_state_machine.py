"""A pipeline and a `Loader`, driven in any order, beside a plain model of which samples are due."""

import json
import os
import warnings

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from dalilite import fn, pipeline_def


class Numbers:
    def __init__(self, size, bad):
        self.size, self.bad = size, bad

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        if index in self.bad:
            raise ValueError("unreadable")
        return np.int64(index)


def numbers_pipeline(size, bad=(), *, pipeline_options, **reader_options):
    def graph():
        return fn.readers.dataset(Numbers(size, bad), **reader_options)

    return pipeline_def(graph, **pipeline_options)()


def numbers(outputs):
    return np.asarray(outputs[0]).tolist()


class Model:
    """The samples that are due: the rest of one epoch's order, and then those of later epochs.

    Attributes:
        is_loaded: Whether a state was just loaded, so that the next loop goes on from here.
        is_finished: Whether a loop has had its last batch, but not been told that it is over.
    """

    def __init__(self, order_of):
        self.order_of, self.epoch, self.done = order_of, 0, 0
        self.is_loaded = self.is_finished = False

    def start_loop(self):
        if not self.is_loaded:
            self.go_to(self.epoch + (self.done > 0))

    def go_to(self, epoch):
        self.epoch, self.done = epoch, 0
        self.is_loaded = self.is_finished = False

    def set_epoch(self, epoch):
        if not (self.is_loaded and epoch == self.epoch - self.is_finished):
            self.go_to(epoch)

    def take(self, count):
        taken = self.order_of(self.epoch)[self.done : self.done + count]
        self.done, self.is_loaded, self.is_finished = self.done + len(taken), False, False
        if self.done == len(self.order_of(self.epoch)):
            self.go_to(self.epoch + 1)
        return taken

    def loop_step(self, batch_size):
        """None at the end of the loop."""
        if self.is_finished:
            self.is_loaded = self.is_finished = False
            return None
        batch = self.take(batch_size)
        self.is_finished = self.done == 0
        return batch

    def run(self, batch_size):
        batch = []
        while len(batch) < batch_size:
            batch += self.take(batch_size - len(batch))
        return batch


class Machine(RuleBasedStateMachine):
    """`wrap` gives what the loops go over."""

    @staticmethod
    def wrap(pipe):
        return pipe

    def set_epoch_on(self, epoch):
        self.pipe._built().set_epoch(epoch)

    @initialize(
        size=st.integers(4, 9),
        batch_size=st.integers(1, 5),
        bad=st.sets(st.integers(1, 8), max_size=2),
        shuffle=st.sampled_from([{}, {"random_shuffle": True}, {"shuffle_after_epoch": True}]),
        depth=st.integers(1, 3),
    )
    def build(self, size, batch_size, bad, shuffle, depth):
        options = {"batch_size": batch_size, "prefetch_queue_depth": depth, "on_error": "skip"}
        self.make = lambda **more: numbers_pipeline(
            size, bad, pipeline_options=options | more, **shuffle
        )
        self.batch_size, self.bad = batch_size, bad
        # Each epoch's order is that of plain loops, with one batch each and nothing to skip.
        whole = numbers_pipeline(size, pipeline_options={"batch_size": size, "seed": 3}, **shuffle)
        orders = []

        def order_of(epoch):
            while len(orders) <= epoch:
                orders.extend(map(numbers, whole))
                assert sorted(orders[-1]) == list(range(size))
            return orders[epoch]

        self.model, self.saved = Model(order_of), []
        self.adopt(self.make(seed=3))

    def adopt(self, pipe):
        self.pipe, self.loader = pipe, self.wrap(pipe)
        self.loop, self.has_begun = None, False
        self.chosen_in_loop = self.chosen = None

    def kept(self, batch):
        return [number for number in batch if number not in self.bad]

    def leave_loop(self):
        self.loop, self.has_begun = None, False
        if self.chosen_in_loop is not None:
            self.set_epoch(self.chosen_in_loop, tell=False)

    @rule()
    def start_loop(self):
        loop = iter(self.loader)
        self.leave_loop()
        self.model.start_loop()
        self.loop = loop

    @precondition(lambda self: self.loop is not None)
    @rule(count=st.sampled_from([1, 1, 2, 99]))
    def step(self, count):
        for _ in range(count):
            due, outputs = self.model.loop_step(self.batch_size), next(self.loop, None)
            self.has_begun, self.chosen = True, None
            if due is None:
                assert outputs is None
                return self.leave_loop()
            assert numbers(outputs) == self.kept(due)
        return None

    @precondition(lambda self: self.loop is not None and self.chosen_in_loop is None)
    @rule()
    def break_out(self):
        self.leave_loop()

    @rule()
    def run(self):
        outputs, loop = self.pipe.run(), self.loop
        self.leave_loop()
        self.chosen = None
        assert numbers(outputs) == self.kept(self.model.run(self.batch_size))
        if loop is not None:
            with pytest.raises(RuntimeError, match="abandoned"):
                next(loop)

    @rule(epoch=st.integers(0, 3))
    def set_epoch(self, epoch, tell=True):
        if tell:
            self.set_epoch_on(epoch)
        if self.has_begun:
            self.chosen_in_loop = epoch
        else:
            self.chosen_in_loop, self.chosen = None, epoch
            self.model.set_epoch(epoch)

    @rule()
    def save(self):
        place = self.model.epoch, self.model.done, self.model.is_finished
        self.saved.append((json.dumps(self.loader.state_dict()), place))

    @precondition(lambda self: self.saved)
    @rule(data=st.data(), restart=st.booleans())
    def load(self, data, restart):
        state, (epoch, done, is_finished) = data.draw(st.sampled_from(self.saved))
        if restart:
            self.adopt(self.make(num_threads=3))
        self.loader.load_state_dict(json.loads(state))
        self.chosen_in_loop = None
        if self.has_begun:
            self.leave_loop()
        vars(self.model).update(epoch=epoch, done=done, is_finished=is_finished, is_loaded=True)
        if self.chosen == epoch:  # The order of loading and choosing the epoch does not matter.
            self.model.set_epoch(epoch)

    @precondition(lambda self: hasattr(os, "fork"))
    @rule()
    def fork(self):
        with warnings.catch_warnings(action="ignore"):  # Python's, that this process has threads.
            child = os.fork()
        if not child:
            try:
                if self.loop is not None:
                    self.step(99)
                self.start_loop()
                self.step(99)
                os._exit(0)
            finally:
                os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


QUICK = settings(max_examples=60, stateful_step_count=25)


def test_a_pipeline_gives_the_samples_that_are_due():
    run_state_machine_as_test(Machine, settings=QUICK)
