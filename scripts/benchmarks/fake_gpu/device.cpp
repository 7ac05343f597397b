// Lets a CPU build of torch handle tensors that claim to be on a GPU. It must be in LD_PRELOAD.
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

namespace {

// One device with one stream, on which nothing ever has to be waited for.
struct OneCard final : c10::impl::NoOpDeviceGuardImpl<c10::kCUDA> {
  const c10::Device card{c10::kCUDA, 0};
  const c10::Stream stream{c10::Stream::DEFAULT, card};

  c10::Device getDevice() const override { return card; }
  c10::Device exchangeDevice(c10::Device) const override { return card; }
  c10::Stream getStream(c10::Device) const noexcept override { return stream; }
  c10::Stream getDefaultStream(c10::Device) const override { return stream; }
  c10::Stream exchangeStream(c10::Stream) const noexcept override { return stream; }
  void record(void**, const c10::Stream&, const c10::DeviceIndex, const c10::EventFlag) const override {}
  void block(void*, const c10::Stream&) const override {}
};

struct Present final : at::CUDAHooksInterface {
  void init() const override {}
  bool isBuilt() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
};

}  // namespace

// Autograd asks this which accelerator there is.
const at::CUDAHooksInterface& at::detail::getCUDAHooks() {
  static const Present present;
  return present;
}

extern "C" void register_card() { c10::impl::registerDeviceGuard(c10::kCUDA, new OneCard); }
