#include "ops/impl/random.h"

#include <ATen/CPUGeneratorImpl.h>

#include <mutex>
#include <utility>
#include <vector>

#include "ops/detail/checks.h"
#include "ops/impl/dispatch.h"

namespace torch_paddle::detail {

void define_random_operator(torch::Library& library, const std::string& name,
                            const std::string& signature) {
  // Either compiler would merge two equal calls into one draw. The tag stops torch.compile;
  // TorchScript ignores tags on custom operators, and is stopped by conservative alias analysis.
  const auto define = [&](const std::string& full_name, std::vector<at::Tag> tags) {
    tags.insert(tags.end(), {at::Tag::nondeterministic_seeded, at::Tag::pt2_compliant_tag});
    library.def(
        torch::schema((full_name + signature).c_str(), c10::AliasAnalysisKind::CONSERVATIVE),
        std::as_const(tags));
    fall_through(library, full_name.c_str(), {c10::DispatchKey::Autograd});
  };
  define(name, {at::Tag::cudagraph_unsafe});
  define(name + "_unchecked", {});
}

void check_randomness(const char* op, const at::Tensor& x, const std::optional<c10::SymInt>& rows,
                      const std::optional<at::Tensor>& optional_key,
                      const std::optional<at::Generator>& generator) {
  const at::Tensor* key = given(optional_key);
  if (generator.has_value() && generator->defined()) {
    TORCH_CHECK_VALUE(key == nullptr, op, ": pass a key or a generator, not both");
    const bool serves_all = generator->key_set().has(c10::DispatchKey::CustomRNGKeyId);
    TORCH_CHECK_VALUE(serves_all || x.is_meta() || generator->device().type() == x.device().type(),
                      op, ": the generator must be for x's device, ", x.device(),
                      ", but it is for ", generator->device());
  }
  if (key == nullptr) {
    return;
  }
  TORCH_CHECK_TYPE(key->scalar_type() == at::kLong || key->scalar_type() == at::kUInt64, op,
                   ": key must be int64 or uint64, but it is ", dtype_name(key->scalar_type()));
  check_on_cpu_or_with_x(op, "key", *key, x);
  const bool fits =
      key->dim() == 1 || (key->dim() == 2 && rows && holds(key->sym_size(0).sym_eq(*rows)));
  TORCH_CHECK_VALUE(fits && holds(key->sym_size(-1).sym_eq(2)), op, ": key must have shape [2]",
                    rows ? c10::str(" or [", *rows, ", 2]") : "", " for x of shape ", x.sym_sizes(),
                    ", but it has shape ", key->sym_sizes());
}

kernels::KeySource keys_in(const at::Tensor& key) {
  const auto* words = static_cast<const int64_t*>(key.const_data_ptr());
  const bool per_row = key.dim() == 2;
  return {.seed = words,
          .step = words + key.stride(-1),
          .row_stride = per_row ? key.stride(0) : 0,
          .per_row = per_row};
}

kernels::KeySource cpu_keys(const std::optional<at::Tensor>& key,
                            const std::optional<at::Generator>& generator) {
  if (const at::Tensor* words = given(key)) {
    return keys_in(*words);
  }
  auto* source = at::get_generator_or_default<at::CPUGeneratorImpl>(
      generator, at::detail::getDefaultCPUGenerator());
  const std::scoped_lock lock(source->mutex_);
  return {.base = {.seed = source->random64(), .step = source->random64()}, .from_generator = true};
}

}  // namespace torch_paddle::detail
