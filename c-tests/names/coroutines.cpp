// Functions whose symbols, as gcc mangles them, have a dot inside a name.
#include <coroutine>

static volatile int sink;

struct Task {
    struct promise_type {
        Task get_return_object() { return {}; }
        std::suspend_never initial_suspend() { return {}; }
        std::suspend_never final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() {}
    };
};

namespace app {
Task parse(int) { co_return; }
Task parse(char *) { co_return; }

struct Reader {
    Task fill(int) const { co_return; }
};

template <class T> Task send(T) { co_return; }

static Task hidden() { co_return; }
} // namespace app

enum { UNNAMED };

template <class T> void take(T) { sink = 1; }

int main() {
    app::Reader().fill(1);
    app::send(1.0);
    app::hidden();
    take(UNNAMED);
}
