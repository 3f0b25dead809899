"""A stand-in for libusb and for time, below ChipWhisperer's library. It opens no real device."""

import datetime
import importlib.util
import sys
import threading
import time
import weakref
from types import SimpleNamespace

TRANSFER_SECONDS = 60e-6
"""Half a microframe. A faster host is the harder case for the FIFO."""
_TIMED_PACKAGES = ("chipwhisperer", "fantomlab._capture.chipwhisperer")


def stand_in_for_usb(monkeypatch):
    """From now on the library finds only the scopes of the bus that this returns."""
    bus = Bus()
    if importlib.util.find_spec("chipwhisperer") is None:
        return bus
    for name in ("chipwhisperer", "fantomlab._capture.chipwhisperer.bench"):
        importlib.import_module(name)
    monkeypatch.setattr("usb1.USBContext", bus)
    epoch = datetime.datetime(2000, 1, 1)
    calendar = SimpleNamespace(now=lambda: epoch + datetime.timedelta(seconds=bus.now))
    clocks = {
        time: SimpleNamespace(sleep=bus.sleep, time=lambda: bus.now),
        datetime: SimpleNamespace(datetime=calendar),
    }
    for name, module in list(sys.modules.items()):
        for real, simulated in clocks.items() if name.startswith(_TIMED_PACKAGES) else ():
            if vars(module).get(real.__name__) is real:
                monkeypatch.setattr(module, real.__name__, simulated)
    return bus


class Bus:
    """Takes the place of `usb1.USBContext`, class and instance. Time passes only on request."""

    def __init__(self):
        self.scopes, self.now, self.transfers = [], 0.0, []

    def __call__(self):
        return self

    def open(self):
        pass

    def close(self):
        pass

    def sleep(self, seconds):
        self.now += seconds

    def getDeviceIterator(self, skip_on_error):
        return [Device(self, scope) for scope in self.scopes if not scope.gone]

    def handleEvents(self):
        """Completes the transfers by which a Husky streams."""
        transfers, self.transfers = self.transfers, []
        data = transfers[0].scope.sampler.stream(sum(each.size for each in transfers))
        for each in transfers:
            each.data, data = data[: each.size], data[each.size :]
            each.callback(each)


def await_stream():
    """Simulated time would outrun the thread in which the library reads a stream."""
    for thread in threading.enumerate():
        if type(thread).__name__.startswith("StreamModeCaptureThread"):
            thread.join()


class Device:
    """A device as listed, and also its handle, which the library closes by dropping it."""

    def __init__(self, bus, scope):
        self._bus, self._scope = bus, scope

    def getVendorID(self):
        return 0x2B3E

    def getProductID(self):
        return self._scope.product.number

    def getProduct(self):
        return self._scope.product.name

    def getSerialNumber(self):
        if self._scope.busy:
            raise sys.modules["usb1"].USBErrorAccess
        return self._scope.serial_number

    def open(self):
        handle = Device(self._bus, self._scope)
        self._scope.opened(weakref.ref(handle))
        return handle

    def claimInterface(self, number):
        pass

    def _transfer(self):
        self._bus.now += TRANSFER_SECONDS
        if self._scope.unplugged or self._scope.gone:
            raise sys.modules["usb1"].USBErrorNoDevice

    def controlWrite(self, kind, request, value, index, data, timeout):
        self._transfer()
        self._scope.control_write(request, value, bytes(data))

    def controlRead(self, kind, request, value, index, size, timeout):
        self._transfer()
        return bytearray(self._scope.control_read(request, value, size))

    def bulkRead(self, endpoint, size, timeout):
        if timeout <= 10:  # The library is flushing, and nothing is there.
            raise sys.modules["usb1"].USBErrorTimeout
        if threading.current_thread() is not threading.main_thread():
            return bytearray(self._scope.sampler.stream(size))
        self._transfer()
        return bytearray(self._scope.sampler.bulk_read(size))

    def bulkWrite(self, endpoint, data, timeout):
        self._transfer()

    def getTransfer(self):
        return Transfer(self._bus, self._scope)


class Transfer:
    def __init__(self, bus, scope):
        self._bus, self.scope, self.data = bus, scope, b""

    def setBulk(self, endpoint, size, callback):
        self.size, self.callback = size, callback

    def submit(self):
        self._bus.transfers.append(self)

    def isSubmitted(self):
        return self in self._bus.transfers

    def getStatus(self):
        return sys.modules["usb1"].TRANSFER_COMPLETED

    def getActualLength(self):
        return len(self.data)

    def getBuffer(self):
        return self.data
