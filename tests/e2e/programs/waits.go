// Leaves goroutines in the waits that its argument names.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"
)

var guard sync.RWMutex

// It read-locks twice, with a writer queued between.
func reread() {
	guard.RLock()
	go guard.Lock()
	for guard.TryRLock() {
		guard.RUnlock()
		runtime.Gosched()
	}
	fmt.Println("ready")
	guard.RLock()
}

//go:noinline
func readOwnPipe() {
	var ends [2]int
	syscall.Pipe(ends[:])
	fmt.Println("ready")
	syscall.Read(ends[0], make([]byte, 1))
}

func main() {
	// A timer keeps the runtime's own check for deadlocks from firing.
	go time.Sleep(time.Hour)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGUSR1)
	runtime.GC()
	switch os.Args[1] {
	case "pipe":
		readOwnPipe()
	case "ticker":
		go func() {
			for range time.Tick(50 * time.Millisecond) {
			}
		}()
		reread()
	case "deaf":
		signal.Notify(make(chan os.Signal, 1), syscall.SIGQUIT)
		reread()
	default:
		reread()
	}
}
