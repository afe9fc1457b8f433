package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
)

// printJSON writes a result on one line.
func printJSON(c *cobra.Command, result any) error {
	return json.NewEncoder(c.OutOrStdout()).Encode(result)
}

// save writes a file if the flag named one, and leaves none behind on failure.
func save(flag, path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var b bytes.Buffer
	err := write(&b)
	if err == nil {
		err = os.WriteFile(path, b.Bytes(), 0o666)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	return nil
}
