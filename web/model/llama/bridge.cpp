// One model and one context of llama.cpp, as functions of numbers and texts. `../llama.ts` calls them.

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include <emscripten.h>
#include <ggml-cpu.h>
#include <llama.h>

// llama.cpp has this, but not in its public header.
const std::vector<std::pair<std::string, ggml_tensor*>>& llama_internal_get_tensor_map(const llama_model*);

namespace {

// The tokens that all slots hold together.
constexpr int MAX_CONTEXT = 2048;
// Enough for a run, its unconstrained twin, and two forks that share their start.
constexpr int SLOTS = 4;
// A pause or a cancel waits for one batch.
constexpr int BATCH = 32;

llama_model* model;
llama_context* context;
llama_batch batch;
std::string errors;
// The result of the last call that gave one, with its length in bytes as that call's value.
std::string result;

const llama_vocab* vocabulary() { return llama_model_get_vocab(model); }
llama_memory_t memory() { return llama_get_memory(context); }

int context_size() {
    const int trained = llama_model_n_ctx_train(model);
    return trained > 0 ? std::min(trained, MAX_CONTEXT) : MAX_CONTEXT;
}

int give(std::string text) { return (result = std::move(text)).size(); }

// Calls a function that fills a buffer and returns its length, or minus the length that it needs.
template <typename Item, typename Fill>
int give_filled(int guess, Fill fill) {
    std::vector<Item> items(guess);
    int count = fill(items.data(), guess);
    if (count < 0) {
        items.resize(-count);
        count = fill(items.data(), -count);
    }
    return give(std::string(reinterpret_cast<const char*>(items.data()), std::max(count, 0) * sizeof(Item)));
}

// A quantised model rounds a norm's output to integers, so NaN in a norm would give nonsense and no NaN logits.
bool has_nan_norm() {
    for (const auto& [name, tensor] : llama_internal_get_tensor_map(model)) {
        if (name.find("norm.") == std::string::npos || tensor->type != GGML_TYPE_F32) continue;
        const float* numbers = static_cast<const float*>(tensor->data);
        if (std::any_of(numbers, numbers + ggml_nelements(tensor), [](float it) { return std::isnan(it); })) {
            errors += "its tensor " + name + " holds NaN\n";
            return true;
        }
    }
    return false;
}

}  // namespace

#define EXPORT extern "C" EMSCRIPTEN_KEEPALIVE

EXPORT const char* result_address() { return result.data(); }

// What llama.cpp has logged as errors since the last call.
EXPORT int take_errors() { return give(std::exchange(errors, {})); }

EXPORT bool load(const char* path, int threads) {
    const auto log = [](ggml_log_level level, const char* line, void*) { errors += level == GGML_LOG_LEVEL_ERROR ? line : ""; };
    llama_log_set(log, nullptr);
    llama_backend_init();
    llama_model_params file = llama_model_default_params();
    file.load_mode = LLAMA_LOAD_MODE_NONE;
    model = llama_model_load_from_file(path, file);
    if (!model || has_nan_norm()) return false;

    llama_context_params params = llama_context_default_params();
    params.n_ctx = std::max(context_size(), BATCH);
    params.n_batch = params.n_ubatch = BATCH;
    params.n_seq_max = SLOTS;
    params.kv_unified = params.swa_full = true;
    params.n_threads = params.n_threads_batch = threads;
    // WebAssembly has no 16-bit floats, and converting them would take much of the time of attention.
    params.type_k = params.type_v = GGML_TYPE_F32;
    params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
    context = llama_init_from_model(model, params);
    if (!context) return false;
    ggml_threadpool_params pool = ggml_threadpool_params_default(threads);
    llama_attach_threadpool(context, ggml_threadpool_new(&pool), nullptr);
    batch = llama_batch_init(BATCH, 0, 1);
    return true;
}

// The JSON of `Facts` in `../runner/src/llama.rs`.
EXPORT int facts() {
    const auto number = [](const char* key, int value) { return '"' + std::string(key) + "\":" + std::to_string(value) + ','; };
    const auto flag = [](const char* key, bool value) { return '"' + std::string(key) + (value ? "\":true," : "\":false,"); };
    int count = 0;
    const llama_token* tokens = llama_vocab_get_suppress_tokens(vocabulary(), &count);
    std::string suppressed;
    for (int at = 0; at < count; at++) suppressed += (at ? "," : "") + std::to_string(tokens[at]);
    return give("{\"version\":\"" + std::string(llama_version()) + "\"," + number("layers", llama_model_n_layer(model) + 1) +
                number("tokens", llama_vocab_n_tokens(vocabulary())) + number("window", std::max(llama_model_n_swa(model), 0)) +
                flag("recurrent", llama_model_is_recurrent(model) || llama_model_is_hybrid(model)) +
                number("context", context_size()) + number("slots", SLOTS) + number("batch", BATCH) +
                number("threads", llama_n_threads(context)) + "\"special\":{" + number("bos", llama_vocab_bos(vocabulary())) +
                number("eos", llama_vocab_eos(vocabulary())) + flag("adds_bos", llama_vocab_get_add_bos(vocabulary())) +
                "\"suppressed\":[" + suppressed + "]}}");
}

// A value of the file's metadata; -1 if it has none.
EXPORT int metadata(const char* key) {
    const int length = llama_model_meta_val_str(model, key, nullptr, 0);
    if (length < 0) return -1;
    result.resize(length + 1);
    return llama_model_meta_val_str(model, key, result.data(), result.size());
}

EXPORT int piece(llama_token token) {
    return give_filled<char>(64, [=](char* bytes, int room) { return llama_token_to_piece(vocabulary(), token, bytes, room, 0, true); });
}

EXPORT int attributes(llama_token token) { return llama_vocab_get_attr(vocabulary(), token); }
EXPORT bool ends_generation(llama_token token) { return llama_vocab_is_eog(vocabulary(), token); }

EXPORT int tokenize(const char* text, int length, bool special) {
    return give_filled<llama_token>(length + 8, [=](llama_token* tokens, int room) {
        return llama_tokenize(vocabulary(), text, length, tokens, room, false, special);
    });
}

struct Entry {
    int32_t token, position, slot, wants_logits;
};

EXPORT int decode(const Entry* entries, int count) {
    batch.n_tokens = count;
    for (int at = 0; at < count; at++) {
        batch.token[at] = entries[at].token;
        batch.pos[at] = entries[at].position;
        batch.n_seq_id[at] = 1;
        batch.seq_id[at][0] = entries[at].slot;
        batch.logits[at] = entries[at].wants_logits;
    }
    return llama_decode(context, batch);
}

EXPORT int logits(int entry) {
    const char* row = reinterpret_cast<const char*>(llama_get_logits_ith(context, entry));
    return result.assign(row, llama_vocab_n_tokens(vocabulary()) * sizeof(float)).size();
}

EXPORT int first_position(int slot) { return llama_memory_seq_pos_min(memory(), slot); }
EXPORT bool cut(int slot, int length) { return llama_memory_seq_rm(memory(), slot, length, -1); }
EXPORT void share(int from, int to) { llama_memory_seq_cp(memory(), from, to, -1, -1); }
EXPORT void wipe() { llama_memory_clear(memory(), true); }
