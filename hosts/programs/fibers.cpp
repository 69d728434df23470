// User-level threads on Boost.Context and Boost.Fiber. Each mode prints a line that depends on
// nothing but its own arithmetic, and runs long enough to be sampled many times.
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <boost/fiber/all.hpp>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>
#include <sys/time.h>
#include <thread>
#include <vector>

namespace context = boost::context;
namespace fibers = boost::fibers;

__attribute__((noipa)) static unsigned long mix(unsigned long value) {
    return (value ^ value >> 29) * 0xbf58476d1ce4e5b9 + 1;
}

__attribute__((noipa)) static unsigned long work(unsigned long value, int rounds = 2000) {
    while (rounds--) value = mix(value);
    return value;
}

// Takes turns among contexts whose one-page stacks end at a guard page. A signal frame would not fit.
static unsigned long small_stacks() {
    unsigned long value = 1;
    std::vector<context::fiber> ring;
    for (int i = 0; i < 64; i++)
        ring.emplace_back(std::allocator_arg, context::protected_fixedsize_stack(4096),
                          [&value](context::fiber &&caller) {
                              volatile char filler[2048] = {1};
                              for (int turn = 0; turn < 400; turn++) {
                                  value = work(value + filler[0]);
                                  caller = std::move(caller).resume();
                              }
                              return std::move(caller);
                          });
    while (ring[0])
        for (auto &member : ring) member = std::move(member).resume();
    return value;
}

// Throws inside contexts, and destroys them half way, which unwinds their stacks.
static unsigned long unwinding() {
    unsigned long value = 2;
    for (int i = 0; i < 10000; i++) {
        context::fiber half_done([&value](context::fiber &&caller) {
            try {
                value = work(value);
                throw std::runtime_error("expected");
            } catch (const std::runtime_error &) {
                value++;
            }
            return std::move(caller).resume();
        });
        half_done = std::move(half_done).resume();
    }
    return value;
}

static unsigned long channels() {
    fibers::buffered_channel<unsigned long> channel(8);
    std::vector<std::thread> producers;
    for (int i = 0; i < 3; i++)
        producers.emplace_back([&channel, i] {
            fibers::fiber([&channel, i] {
                for (int item = 0; item < 8000; item++) channel.push(work(i * 8000 + item));
            }).join();
        });
    unsigned long sum = 0;
    for (int item = 0; item < 3 * 8000; item++) sum += channel.value_pop();
    for (auto &producer : producers) producer.join();
    return sum;
}

// Fibers that stop in one thread and go on in another.
static unsigned long migration() {
    const int thread_count = 4, fiber_count = 64;
    std::atomic<unsigned long> sum{0};
    fibers::mutex mutex;
    fibers::condition_variable all_ended;
    int running = fiber_count;
    auto serve = [&] {
        fibers::use_scheduling_algorithm<fibers::algo::shared_work>();
        for (int i = 0; i < fiber_count / thread_count; i++)
            fibers::fiber([&, i] {
                for (int turn = 0; turn < 400; turn++) {
                    sum += work(i + turn);
                    boost::this_fiber::yield();
                }
                std::unique_lock<fibers::mutex> lock(mutex);
                if (--running == 0) all_ended.notify_all();
            }).detach();
        std::unique_lock<fibers::mutex> lock(mutex);
        all_ended.wait(lock, [&] { return running == 0; });
    };
    std::vector<std::thread> threads;
    for (int i = 0; i < thread_count; i++) threads.emplace_back(serve);
    for (auto &thread : threads) thread.join();
    return sum;
}

// A timer's handler switches contexts, so each is suspended with a signal frame on its stack.
static context::fiber *volatile scheduler;

static void preempt(int) {
    if (context::fiber *back = scheduler) {
        scheduler = nullptr;
        *back = std::move(*back).resume();
        scheduler = back;
    }
}

static unsigned long preemption() {
    struct sigaction action = {};
    action.sa_handler = preempt;
    action.sa_flags = SA_NODEFER | SA_RESTART;
    sigaction(SIGALRM, &action, nullptr);
    const itimerval every = {{0, 500}, {0, 500}};
    setitimer(ITIMER_REAL, &every, nullptr);
    unsigned long results[8] = {}, sum = 0;
    std::vector<context::fiber> tasks;
    for (auto &result : results)
        tasks.emplace_back([&result, seed = tasks.size()](context::fiber &&caller) {
            scheduler = &caller;
            result = work(seed, 6000000);
            scheduler = nullptr;
            return std::move(caller);
        });
    for (bool any_left = true; std::exchange(any_left, false);)
        for (auto &task : tasks)
            if (task && (task = std::move(task).resume())) any_left = true;
    for (auto result : results) sum += result;
    return sum;
}

int main(int argc, char **argv) {
    const std::map<std::string, unsigned long (*)()> modes = {
        {"small_stacks", small_stacks}, {"unwinding", unwinding},   {"channels", channels},
        {"migration", migration},       {"preemption", preemption},
    };
    if (argc > 1)
        std::printf("result %lx\n", modes.at(argv[1])());
    else
        for (const auto &mode : modes) std::puts(mode.first.c_str());
}
