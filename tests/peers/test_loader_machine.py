"""The state machine of a pipeline's loops, through PyTorch's `Loader`."""

from hypothesis.stateful import run_state_machine_as_test

from dalilite.plugin.pytorch import Loader
from tests.engine import test_state_machine as plain


class LoaderMachine(plain.Machine):
    wrap = Loader

    def set_epoch_on(self, epoch):
        self.loader.sampler.set_epoch(epoch)


def test_a_loader_gives_the_samples_that_are_due():
    run_state_machine_as_test(LoaderMachine, settings=plain.QUICK)
