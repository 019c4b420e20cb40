import { hook } from "./hook";

interface Call {
  tool: string;
  sessionID: string;
  args: object;
}

interface Result {
  output?: string;
  metadata?: { exit?: number };
}

interface Client {
  tui: { showToast(request: { body: { message: string; variant: "warning" } }): Promise<unknown> };
}

export default async function ({ directory, client }: { directory: string; client: Client }): Promise<object> {
  async function tell(name: string, session: string, fields: object): Promise<string> {
    const { systemMessage: message, hookSpecificOutput } = await hook(name, session, directory, fields);
    if (message) client.tui.showToast({ body: { message, variant: "warning" } }).catch(() => undefined);
    return hookSpecificOutput ? `\n\n${hookSpecificOutput.additionalContext}` : "";
  }
  return {
    async "chat.message"({ sessionID }: Call, { parts }: { parts: { text?: string }[] }): Promise<void> {
      const typed = parts.find((part) => part.text !== undefined);
      if (typed) typed.text += await tell("UserPromptSubmit", sessionID, { prompt: typed.text });
    },
    async "tool.execute.after"({ tool, sessionID, args }: Call, result: Result): Promise<void> {
      // The result of an MCP tool has no text to add a note to.
      if (result.output === undefined) return;
      const error = result.metadata?.exit ? `Exit code ${result.metadata.exit}` : null;
      const step = { tool_name: tool, tool_input: args, tool_response: result.output, error };
      result.output += await tell("PostToolUse", sessionID, step);
    },
    async event({ event }: { event: { type: string; properties: { sessionID?: string } } }): Promise<void> {
      if (event.type === "session.idle") await tell("SessionEnd", event.properties.sessionID ?? "", {});
    },
  };
}
