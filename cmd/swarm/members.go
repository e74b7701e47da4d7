package main

import (
	"encoding/json"
	"fmt"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/swarm/swarm/internal/transport/gossip"
)

func membersCommand() *cobra.Command {
	var (
		address          string
		token            tokenFlags
		insecure, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "members",
		Short: "List the fleet, as any one of its members knows it",
		Example: `  swarm members --join 192.168.1.20:7100 --token TOKEN          through the coordinator
  swarm members --join 192.168.1.31:40211 --token TOKEN         through a worker's gossip address`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			key, err := token.read()
			if err != nil {
				return err
			}
			if address == "" || key == "" && !insecure {
				return usagef("give --join a member's address, and the join token with --token or --token-file")
			}
			members, err := gossip.List(cmd.Context(), address, key)
			if err != nil {
				return err
			}
			if asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(members)
			}
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 3, ' ', 0)
			fmt.Fprintln(table, "NAME\tROLE\tPROFILE\tGOSSIP\tSTEP\tSAMPLES/S")
			for _, m := range members {
				fmt.Fprintf(table, "%s\t%s\t%s\t%v\t%d\t%d\n", m.Name, m.Role, m.Profile, m.Address, m.Step, m.SamplesPerSecond)
			}
			return table.Flush()
		},
	}
	cmd.Flags().StringVar(&address, "join", "", "the coordinator's `HOST:PORT`, or any member's gossip address")
	token.add(cmd)
	cmd.Flags().BoolVar(&insecure, "insecure", false, "the run has no token")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
