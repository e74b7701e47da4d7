//go:build unix && !linux

package torch

import "os"

// namelessFile returns a temporary file that has already been removed.
func namelessFile() (*os.File, error) {
	file, err := os.CreateTemp("", "swarm-torch-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}
