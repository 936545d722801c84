"""Reading rows into the working basis (`tiles`) and the way back (`coefficients`), residuals in
double-double (`compensated`), and the sketch's random signs (`embedding`).
"""
