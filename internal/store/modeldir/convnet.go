package modeldir

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/convnet"
)

// convnetConfig is a convnet's config.json.
type convnetConfig struct {
	ModelType string `json:"model_type"`
	Swarm     stamp  `json:"swarm"`
	convnet.Config
	ClassNames []string `json:"class_names"`
}

func (f *Folder) readConvnet(text []byte) error {
	var c convnetConfig
	if err := json.Unmarshal(text, &c); err != nil {
		return err
	}
	if err := c.Validate(); err != nil {
		return err
	}
	if len(c.ClassNames) != c.Classes {
		return fmt.Errorf("it names %d classes, but has %d", len(c.ClassNames), c.Classes)
	}
	f.Convnet, f.Table.Classes = &c.Config, c.ClassNames
	return nil
}

// WriteConvnet writes a folder with all that predictions need.
func WriteConvnet(dir string, c convnet.Config, classes []string, weights []float32) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := writeState(dir, c.Layout(), engine.State{Weights: weights}, false); err != nil {
		return err
	}
	return writeJSON(filepath.Join(dir, configFile), convnetConfig{convnetType, stamp{Version: formatVersion}, c, classes})
}
