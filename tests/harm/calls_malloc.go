// Calls malloc from many goroutines, and then runs another program.
package main

// #include <stdlib.h>
// __attribute__((noinline)) static void *from_go(size_t size) { void *volatile p = malloc(size); return p; }
import "C"

import (
	"fmt"
	"os"
	"os/exec"
	"sync"
)

func main() {
	var group sync.WaitGroup
	for i := 0; i < 16; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			for j := 0; j < 1000; j++ {
				C.free(C.from_go(100))
			}
			C.from_go(1000)
		}()
	}
	group.Wait()
	output, err := exec.Command("echo", "child").Output()
	fmt.Println(string(output), err)
	os.Exit(3)
}
