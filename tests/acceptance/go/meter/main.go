// Meter measures what a pod would be charged for the router: its resident memory, and its sockets' kernel buffers.
//
// Version 1 of cgroups leaves the buffers out of its own count. Meter writes a line of JSON for each sample, in bytes,
// and ends when the router does.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"time"
)

func main() {
	pid := flag.Int("pid", 0, "the router's process")
	listenPort := flag.Uint("listen-port", 8080, "sockets with this local port are the router's")
	upstreamPort := flag.Uint("upstream-port", 8000, "sockets with this remote port are the router's")
	flag.Parse()

	for ; ; time.Sleep(100 * time.Millisecond) {
		sockets, err := tcpSockets()
		if err != nil {
			log.Fatal(err)
		}
		buffers := 0
		for _, socket := range sockets {
			if socket.localPort == uint16(*listenPort) || socket.remotePort == uint16(*upstreamPort) {
				buffers += socket.charged
			}
		}
		resident := residentBytes(*pid)
		if resident == 0 {
			return
		}
		fmt.Printf(`{"resident": %d, "buffers": %d}`+"\n", resident, buffers)
	}
}

// residentBytes is zero for a process that has ended.
func residentBytes(pid int) int {
	var size, resident int
	pages, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	fmt.Sscan(string(pages), &size, &resident)
	return resident * os.Getpagesize()
}
