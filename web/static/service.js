// Calls to the worker that served this page. The token lasts as long as the tab.

export class NeedsToken extends Error {}

export const rememberToken = (token) => sessionStorage.setItem("token", token);

export async function call(path, body) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, body ? { method: "POST", body: JSON.stringify(body), headers } : { headers });
  if (response.status === 401) throw new NeedsToken(token ? "That is not the administrator's token." : "");
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}
