// A Go program with C code: guest spin | guest PROGRAM ARGUMENT...
// It uses CPU time in both languages, on threads that come and go, and then exits or executes the
// program. Go does both by raw system calls.
package main

// #include <time.h>
// __attribute__((noinline)) static void spin_in_c(void) {
//     while (clock() < CLOCKS_PER_SEC * 4 / 10)
//         for (volatile int i = 0; i < 1000000; i++) continue;
// }
import "C"

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
)

func faults(pointer *int) (recovered bool) {
	defer func() { recovered = recover() != nil }()
	return *pointer == 0
}

func main() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP)
	results := make(chan bool)
	for i := 0; i < 20; i++ {
		go func() {
			runtime.LockOSThread()
			results <- faults(nil)
		}()
		if !<-results || syscall.Kill(os.Getpid(), syscall.SIGHUP) != nil {
			os.Exit(1)
		}
		<-signals
	}
	if os.Args[1] != "spin" {
		panic(syscall.Exec(os.Args[1], os.Args[1:], nil))
	}
	C.spin_in_c()
	fmt.Println("done")
}
