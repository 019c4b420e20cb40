import { hook } from "./hook";

interface Part {
  type: string;
  text?: string;
}

interface Events {
  before_agent_start: { prompt: string };
  tool_result: { toolName: string; input: object; content: Part[]; isError: boolean };
  session_stop: { last_assistant_message?: { content: Part[] } };
}

interface Context {
  cwd: string;
  sessionManager: { getSessionId(): string };
  ui: { notify(message: string, level: "warning"): void };
}

interface Agent {
  on<Name extends keyof Events>(name: Name, handle: (event: Events[Name], context: Context) => Promise<unknown>): void;
}

async function tell(name: string, context: Context, fields: object): ReturnType<typeof hook> {
  const answer = await hook(name, context.sessionManager.getSessionId(), context.cwd, fields);
  if (answer.systemMessage) context.ui.notify(answer.systemMessage, "warning");
  return answer;
}

export default function (agent: Agent): void {
  agent.on("before_agent_start", async ({ prompt }, context) => {
    const content = (await tell("UserPromptSubmit", context, { prompt })).hookSpecificOutput?.additionalContext;
    return content ? { message: { customType: "piecework", content, display: true } } : undefined;
  });
  agent.on("tool_result", async ({ toolName, input, content, isError }, context) => {
    const step = { tool_name: toolName, tool_input: input, tool_response: content, error: isError ? "" : null };
    const text = (await tell("PostToolUse", context, step)).hookSpecificOutput?.additionalContext;
    return text ? { content: [...content, { type: "text", text }] } : undefined;
  });
  agent.on("session_stop", async (event, context) => {
    const words = (event.last_assistant_message?.content ?? []).map((part) => part.text ?? "").join("\n");
    const { decision, reason } = await tell("Stop", context, { last_assistant_message: words });
    return decision ? { decision, reason } : undefined;
  });
}
