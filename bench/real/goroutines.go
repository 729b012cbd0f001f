// Goroutines hash and allocate under the collector. With cgo, user.Lookup calls the C library.
package main

import (
	"crypto/sha256"
	"fmt"
	"os/user"
)

func main() {
	const workers = 16
	sums := make(chan int)
	for worker := 0; worker < workers; worker++ {
		go func() {
			sum := 0
			for size := 0; size < 6000; size++ {
				sum += int(sha256.Sum256(make([]byte, size))[0])
				if size%20 == 0 {
					if root, err := user.Lookup("root"); err == nil {
						sum += len(root.Uid)
					}
				}
			}
			sums <- sum
		}()
	}
	total := 0
	for worker := 0; worker < workers; worker++ {
		total += <-sums
	}
	fmt.Println(total)
}
