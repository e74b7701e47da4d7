package job

import "github.com/swarm/swarm/internal/watch/shell"

// Use returns the commands that put the job's model, in the folder dir, to work. There are none
// for a model that workers define.
func (j *Job) Use(dir string) []string {
	model := "--model " + shell.Command(dir)
	switch {
	case j.Spec.External():
		return nil
	case j.Spec.Llama == nil:
		return []string{"swarm predict " + model + " --data NEW_DATA"}
	case j.tokenizer == nil:
		return []string{"swarm eval " + model + " --data MORE_DATA"}
	case j.data.Chats:
		return []string{"swarm chat " + model, "swarm export " + model + " --out model.gguf"}
	}
	return []string{"swarm generate " + model + ` --prompt "Once"`}
}
