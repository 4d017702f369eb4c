// PyTorch's private pools, which CUDA graphs and MemPool use, as arenas.
#pragma once

#include "handles.hpp"
#include "ledger.hpp"

#include <c10/cuda/CUDACachingAllocator.h>

#include <algorithm>
#include <functional>
#include <map>
#include <vector>

namespace gpumem_torch
{

// Its device's lock guards it.
class Pools
{
  public:
    // Allocations on the streams that `filter` picks go to a pool.
    struct Scope {
        c10::MempoolId_t id;
        gpumem_arena *arena;
        std::function<bool(cudaStream_t)> filter;
        bool is_for_graph;
    };

    gpumem_arena *retain(gpumem_device *device, c10::MempoolId_t id)
    {
        Pool &pool = pools_[id];
        if (!pool.arena)
            pool.arena = create_arena(device);
        pool.users++;
        return pool.arena.get();
    }

    // A graph may still be running, so the arena stays until take_unused. A capture that failed
    // may never have ended its scope.
    void release(c10::MempoolId_t id)
    {
        auto found = pools_.find(id);
        TORCH_CHECK(found != pools_.end() && found->second.users > 0,
                    "gpumem: a memory pool was released that is not in use");
        if (--found->second.users == 0)
            while (end(id))
                continue;
    }

    int users(c10::MempoolId_t id) const
    {
        auto found = pools_.find(id);
        return found == pools_.end() ? 0 : found->second.users;
    }

    // Of all pools, or of the one that is named.
    std::vector<Arena> take_unused(c10::MempoolId_t only)
    {
        std::vector<Arena> unused;
        for (auto &[id, pool] : pools_)
            if (!pool.users && (only == no_pool || only == id))
                unused.push_back(std::move(pool.arena));
        std::erase_if(pools_, [](const auto &each) { return !each.second.arena; });
        return unused;
    }

    void begin(gpumem_device *device, Scope scope)
    {
        if (scope.is_for_graph && !any_capture())
            announce_capture(device);
        scopes_.push_back(std::move(scope));
    }

    bool end(c10::MempoolId_t id)
    {
        auto scope = std::find_if(scopes_.rbegin(), scopes_.rend(),
                                  [&](const Scope &each) { return each.id == id; });
        if (scope == scopes_.rend())
            return false;
        bool was_for_graph = scope->is_for_graph;
        scopes_.erase(std::next(scope).base());
        if (was_for_graph && !any_capture())
            check(gpumem_arena_leave(notice_arena_.get(), notice_stream_.get()));
        return true;
    }

    bool any_capture() const
    {
        return std::any_of(scopes_.begin(), scopes_.end(),
                           [](const Scope &each) { return each.is_for_graph; });
    }

    // The innermost scope that takes the stream's allocations.
    const Scope *match(cudaStream_t stream) const
    {
        auto scope = std::find_if(scopes_.rbegin(), scopes_.rend(),
                                  [&](const Scope &each) { return each.filter(stream); });
        return scope == scopes_.rend() ? nullptr : &*scope;
    }

  private:
    struct Pool {
        Arena arena;
        int users = 0;
    };

    static Arena create_arena(gpumem_device *device)
    {
        gpumem_arena *made = nullptr;
        check(gpumem_arena_create(device, &made));
        return Arena(made);
    }

    // While any stream is in an arena, gpumem makes no call that could spoil a capture, and takes
    // back no cached memory that the graph may name. The capturing stream may be an ExternalStream,
    // which cannot be wrapped, so an idle one stands in for it.
    void announce_capture(gpumem_device *device)
    {
        if (!notice_stream_) {
            notice_arena_ = create_arena(device);
            gpumem_stream *made = nullptr;
            check(gpumem_stream_create(device, &made));
            notice_stream_.reset(made);
        }
        check(gpumem_arena_enter(notice_arena_.get(), notice_stream_.get()));
    }

    std::map<c10::MempoolId_t, Pool> pools_;
    std::vector<Scope> scopes_;
    Arena notice_arena_;
    Stream notice_stream_;
};

} // namespace gpumem_torch
