"""A pipeline and a `Loader`, driven in any order, beside a plain model of which samples are due."""

import functools
import itertools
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
    def __init__(self, size, bad, first=0):
        self.size, self.bad, self.first = size, bad, first

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        if self.first + index in self.bad:
            raise ValueError("unreadable")
        return np.int64(self.first + index)


def lengths(size):
    return [1 + 7 * number % 5 for number in range(size)]


def _mixed(size, bad, name=None, **options):
    """The numbers from 3 on are a second source."""
    first = fn.readers.dataset(Numbers(3, bad), name=name, **options)
    return fn.readers.mix(first, fn.readers.dataset(Numbers(size - 3, bad, first=3), **options))


def _plain(size, bad, **options):
    return fn.readers.dataset(Numbers(size, bad), **options)


ORDERS = {
    "plain": _plain,
    "split": lambda size, bad, **options: _plain(2 * size, bad, split=(0.2, 0.9), **options),
    "window": lambda size, bad, **options: _plain(size, bad, shuffle_window=3, **options),
    "mix": _mixed,
    "buckets": lambda size, bad, **options: _plain(
        size, bad, bucket_by=lengths(size), max_padded=10, **options
    ),
}
"""From a size, the numbers that are bad and a reader's options, a node of numbers."""


def numbers_pipeline(order, size, bad=(), *, pipeline_options, **reader_options):
    return pipeline_def(lambda: ORDERS[order](size, bad, **reader_options), **pipeline_options)()


def numbers(outputs):
    return np.asarray(outputs[0]).tolist()


class Model:
    """The samples that are due: the rest of one epoch's order, and then those of later epochs.

    Attributes:
        is_loaded: Whether a state was just loaded, so that the next loop goes on from here.
        is_finished: Whether a loop has had its last batch, but not been told that it is over.
    """

    def __init__(self, batches_of, has_buckets):
        self.batches_of, self.has_buckets = batches_of, has_buckets
        self.epoch = self.done = 0
        self.is_loaded = self.is_finished = False

    def order_of(self, epoch):
        return [number for batch in self.batches_of(epoch) for number in batch]

    def size_due(self, batch_size):
        if not self.has_buckets:
            return batch_size
        ends = itertools.accumulate(map(len, self.batches_of(self.epoch)))
        return next(end for end in ends if end > self.done) - self.done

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
        batch = self.take(self.size_due(batch_size))
        self.is_finished = self.done == 0
        return batch

    def run(self, batch_size):
        batch, batch_size = [], self.size_due(batch_size)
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
        bad=st.sets(st.sampled_from([1, 2, 4, 5, 8]), max_size=2),
        shuffle=st.sampled_from([{}, {"random_shuffle": True}, {"shuffle_after_epoch": True}]),
        depth=st.integers(1, 3),
        order=st.sampled_from(list(ORDERS)),
        on_error=st.sampled_from(["skip", "replace"]),
    )
    def build(self, size, batch_size, bad, shuffle, depth, order, on_error):
        options = {"batch_size": batch_size, "prefetch_queue_depth": depth, "on_error": on_error}
        self.make = lambda **more: numbers_pipeline(
            order, size, bad, pipeline_options=options | more, **shuffle
        )
        self.batch_size, self.bad, self.on_error = batch_size, bad, on_error
        self.has_buckets = order == "buckets"
        # Each epoch's order is that of plain loops with nothing to skip, mostly of one batch each.
        plain = {"batch_size": batch_size if self.has_buckets else 2 * size, "seed": 3}
        whole = numbers_pipeline(order, size, pipeline_options=plain, **shuffle)
        epochs = []

        def batches_of(epoch):
            while len(epochs) <= epoch:
                epochs.append(list(map(numbers, whole)))
                members = sorted(itertools.chain(*epochs[-1]))
                assert members == sorted(set(itertools.chain(*epochs[0])))
                assert order == "split" or members == list(range(size))
            return epochs[epoch]

        self.model, self.saved = Model(batches_of, self.has_buckets), []
        self.adopt(self.make(seed=3))

    def adopt(self, pipe):
        self.pipe, self.loader = pipe, self.wrap(pipe)
        self.loop, self.has_begun = None, False
        self.chosen_in_loop = self.chosen = None

    def assert_due(self, outputs, due):
        batch = numbers(outputs)
        if self.on_error == "replace":
            assert not self.bad & set(batch)
            batch = [one for one, own in zip(batch, due, strict=True) if own not in self.bad]
        assert batch == [number for number in due if number not in self.bad]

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
            self.assert_due(outputs, due)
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
        self.assert_due(outputs, self.model.run(self.batch_size))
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

    @precondition(lambda self: not self.has_buckets)
    @rule(batch_size=st.integers(1, 5))
    def restart_with_another_batch_size(self, batch_size):
        state = json.dumps(self.loader.state_dict())
        self.make = functools.partial(self.make, batch_size=batch_size)
        self.batch_size = batch_size
        self.adopt(self.make())
        self.loader.load_state_dict(json.loads(state))
        self.model.is_loaded = True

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
