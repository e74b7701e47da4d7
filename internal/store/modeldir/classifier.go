package modeldir

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/mlp"
	"github.com/swarm/swarm/internal/job/modelspec"
)

// classifierConfig is a classifier's config.json.
type classifierConfig struct {
	ModelType string `json:"model_type"`
	Swarm     stamp  `json:"swarm"`
	mlp.Config
	modelspec.Table
}

func (f *Folder) readClassifier(text []byte) error {
	var c classifierConfig
	if err := json.Unmarshal(text, &c); err != nil {
		return err
	}
	if err := c.Validate(); err != nil {
		return err
	}
	if columns, names := len(c.Columns), len(c.Table.Classes); columns != 0 && columns != c.Inputs || names != 0 && names != c.Config.Classes {
		return fmt.Errorf("it names %d columns and %d classes, but has %d inputs and %d classes", columns, names, c.Inputs, c.Config.Classes)
	}
	if err := c.Schema.Validate(c.Inputs); c.Schema != nil && err != nil {
		return err
	}
	if c.Target != nil && (c.Schema == nil || c.Table.Classes != nil) {
		return errors.New("it is a regression with classes, or with no schema")
	}
	for class := len(c.Table.Classes); class < c.Config.Classes && c.Target == nil; class++ {
		c.Table.Classes = append(c.Table.Classes, strconv.Itoa(class))
	}
	f.MLP, f.Table = &c.Config, c.Table
	return nil
}

// WriteClassifier writes a folder with all that predictions need.
func WriteClassifier(dir string, c mlp.Config, table modelspec.Table, weights []float32) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := writeState(dir, c.Layout(), engine.State{Weights: weights}, false); err != nil {
		return err
	}
	return writeJSON(filepath.Join(dir, configFile), classifierConfig{classifierType, stamp{Version: formatVersion}, c, table})
}
