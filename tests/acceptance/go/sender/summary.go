package main

import (
	"math"
	"net/http"
	"slices"
)

type summary struct {
	Stored          int     `json:"stored"`
	NotStored       int     `json:"notStored"`
	StoredPerSecond float64 `json:"storedPerSecond"`
	// How long the senders of the stored ones waited for their 202.
	MedianMs float64 `json:"medianMs"`
	P99Ms    float64 `json:"p99Ms"`
}

// summarise counts the time from the start of the first webhook to the last answer.
func summarise(answers <-chan answer) summary {
	var result summary
	var waits []float64
	start, end := math.Inf(1), 0.0
	for answer := range answers {
		start, end = min(start, answer.Begun), max(end, answer.Answered)
		if answer.Status == http.StatusAccepted {
			waits = append(waits, 1000*(answer.Answered-answer.Begun))
		} else {
			result.NotStored++
		}
	}
	if result.Stored = len(waits); result.Stored > 0 {
		slices.Sort(waits)
		result.StoredPerSecond = float64(result.Stored) / (end - start)
		result.MedianMs, result.P99Ms = waits[len(waits)/2], waits[len(waits)*99/100]
	}
	return result
}
